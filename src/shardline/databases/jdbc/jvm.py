"""The one JVM of this process, and the drivers that it has loaded."""

import atexit
import faulthandler
import glob
import os
import shutil
import subprocess
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import jpype

from shardline.errors import InputError, SettingError, ShardlineError
from shardline.spec.urls import scheme
from shardline.store import files

_OPTIONS = (
    "-Xrs",  # Signals stay Python's.
    "-Duser.timezone=UTC",  # Drivers convert through the default zone, and tell it to the server.
    "-XX:+UseSerialGC",  # Batches die young, and this collector then keeps the heap small.
    "-Xms128m",
    "-Xmn64m",
    # Or the optimiser compiles all of the driver's getters again for each of that method's callers.
    "-XX:CompileCommand=quiet",
    "-XX:CompileCommand=dontinline,Batches$Column::readByKind",
)
# Compiling is over before the JVM's optimiser has paid for itself.
_COMPILER = ("-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-m", "jdk.compiler/com.sun.tools.javac.Main")
# The compiler is not given these. They may name another collector, or an agent that holds a port.
_USERS_OPTIONS = ("JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS")
_COMPILER_LOG = "javac.log"
_SOURCE = Path(__file__).with_name("Batches.java")
_NEEDS_JAVA = (
    "a jdbc: URL needs a JDK, version 11 or later: install one (apt install default-jdk-headless) or set JAVA_HOME"
)
_JARS_KEY = ("source", "jars")
_lock = threading.RLock()


def batches_class() -> Any:
    """The class of Batches.java."""
    with _lock:
        return _compiled()


def driver_for(url: str, jars: Sequence[str], shown_url: str) -> Any:
    """The java.sql.Driver that takes the URL.

    Each set of jars has a class loader of its own, so one process can read through any number of drivers.
    """
    with _lock:
        if not jpype.isJVMStarted():
            _start_jvm()
        _compilation()
        paths = tuple(_jar_files(jars))
        loader = _loader(paths)
    jpype.JClass("java.lang.Thread").currentThread().setContextClassLoader(loader)
    for driver in jpype.JClass("java.util.ServiceLoader").load(jpype.JClass("java.sql.Driver"), loader):
        if driver.acceptsURL(url):
            return driver
    if not paths:
        raise SettingError(_JARS_KEY, f"needs the driver's jar for {shown_url}")
    names = ", ".join(os.path.basename(path) for path in paths)
    raise SettingError(_JARS_KEY, f"no driver in {names} takes {shown_url}")


def refusals() -> tuple[type[BaseException], ...]:
    """What a driver throws for a method that it lacks. Many throw a plain SQLException."""
    names = ("java.sql.SQLException", "java.lang.UnsupportedOperationException", "java.lang.AbstractMethodError")
    return tuple(map(jpype.JClass, names))


def optional(method: Callable[..., Any], *arguments: object) -> Any:
    """The result of a driver's method that a read can do without, or None if the driver refuses it."""
    try:
        return method(*arguments)
    except refusals():
        return None


def _start_jvm() -> None:
    faulthandler.disable()  # The JVM handles faults of its own, and must not lose its handler later.
    try:
        jpype.startJVM(*_OPTIONS, classpath=[], interrupt=False, convertStrings=False)
    except (jpype.JVMNotFoundException, jpype.JVMNotSupportedException, OSError, RuntimeError) as error:
        raise InputError(f"{_NEEDS_JAVA} ({error})") from None
    if threading.current_thread() is not threading.main_thread():  # Or the JVM would wait for it at the end.
        jpype.JClass("java.lang.Thread").detach()
        jpype.JClass("java.lang.Thread").attachAsDaemon()


@cache
def _compilation() -> subprocess.Popen[bytes]:
    """Start to compile Batches.java, which spares the package a binary.

    In a process of its own that takes half the CPU time that it would in this JVM, and goes on while a driver connects.
    """
    if jpype.JClass("java.lang.ModuleLayer").boot().findModule("jdk.compiler").isEmpty():
        raise InputError(f"{_NEEDS_JAVA} (this Java has no compiler)")
    java_home = str(jpype.JClass("java.lang.System").getProperty("java.home"))
    folder = _temporary_folder()
    command = [os.path.join(java_home, "bin", "java"), *_COMPILER, "-proc:none", "-cp", folder, "-d", folder]
    environment = {name: value for name, value in os.environ.items() if name not in _USERS_OPTIONS}
    with open(os.path.join(folder, _COMPILER_LOG), "wb") as log:
        compiler = subprocess.Popen([*command, str(_SOURCE)], stdout=log, stderr=log, env=environment)
    atexit.register(_stop, compiler)
    return compiler


def _stop(process: subprocess.Popen[bytes]) -> None:
    process.kill()
    process.wait()


@cache
def _compiled() -> Any:
    folder = _temporary_folder()
    status = _compilation().wait()
    if status != 0:
        output = Path(folder, _COMPILER_LOG).read_text(errors="replace")
        _compilation.cache_clear()  # It may have been interrupted, so the next read tries again.
        raise ShardlineError(f"could not compile {_SOURCE} (status {status}): {' '.join(output.split())}")
    return jpype.JClass("Batches", loader=_loader((folder,)))


@cache
def _temporary_folder() -> str:
    folder = tempfile.mkdtemp(prefix="shardline-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder


@cache
def _loader(paths: tuple[str, ...]) -> Any:
    urls = [jpype.JClass("java.io.File")(path).toURI().toURL() for path in paths]
    return jpype.JClass("java.net.URLClassLoader")(jpype.JClass("java.net.URL")[:](urls))


def _jar_files(jars: Sequence[str]) -> Iterator[str]:
    """The local paths of `source.jars`, and then those of CLASSPATH."""
    for index, jar in enumerate(jars):
        paths = _local_paths(jar)
        if not paths:
            raise SettingError((*_JARS_KEY, index), f"there is no file at {jar}")
        yield from map(os.path.abspath, paths)
    for entry in os.environ.get("CLASSPATH", "").split(os.pathsep):
        # To Java, a `*` at the end stands for all jars in a folder, and nothing else is a wildcard.
        pattern = f"{entry}.jar" if entry.endswith("*") else glob.escape(entry)
        yield from sorted(glob.glob(pattern))


def _local_paths(jar: str) -> list[str]:
    if scheme(jar):
        try:
            return [_fetched(jar)]
        except FileNotFoundError:
            return []
    if os.path.exists(jar):
        return [jar]
    return sorted(glob.glob(jar))


@cache
def _fetched(uri: str) -> str:
    path = os.path.join(tempfile.mkdtemp(dir=_temporary_folder()), uri.rpartition("/")[2])
    files.copy(uri, path)
    return path
