"""Kernels on strings, trees and graphs."""
