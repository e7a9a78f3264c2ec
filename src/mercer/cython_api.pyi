# The functions are declared in cython_api.pxd, and only compiled code can call them.

class PreparedMatrix:
    @property
    def shape(self) -> tuple[int, int]: ...
