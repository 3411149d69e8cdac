from tidegate.runtime import Runtime


def adopt(rt: Runtime) -> None: ...
