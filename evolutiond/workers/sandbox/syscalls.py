"""The seccomp filter: which system calls exist in the sandbox, and what Landlock leaves open in them."""

import errno
import fcntl
import os
import socket
import termios
from contextlib import suppress

from seccompy import Action, ArgCmp, CmpOp, Filter, FilterFlag, flag_supported, syscall_nr
from seccompy.notify import Listener

from evolutiond.workers.sandbox import gpu
from evolutiond.workers.sandbox.policy import Policy, has_unix_sockets

# Left out on purpose: mounts and namespaces, ptrace, io_uring, bpf, keyrings, inotify, System V and POSIX queues and
# segments (they outlive a process), and clone3 and openat2 (a filter cannot see their flags; libc falls back).
# Without capabilities the setuid family gives no new identity, and `make` calls it for every command.
_ALLOWED = """
    read write readv writev pread64 pwrite64 preadv pwritev preadv2 pwritev2 lseek sendfile splice tee copy_file_range
    open openat creat close close_range dup dup2 dup3 pipe pipe2 fcntl ioctl flock fsync fdatasync fadvise64 ftruncate
    stat fstat lstat newfstatat statx statfs fstatfs access faccessat faccessat2 readlink readlinkat getdents64
    getcwd chdir fchdir mkdir mkdirat rmdir rename renameat renameat2 link linkat symlink symlinkat unlink unlinkat
    mknod mknodat umask truncate chmod fchmod fchmodat utimensat chown fchown lchown fchownat
    getxattr lgetxattr fgetxattr listxattr llistxattr flistxattr setxattr lsetxattr fsetxattr
    brk mmap munmap mremap mprotect madvise msync mincore mlock munlock membarrier memfd_create
    mbind get_mempolicy set_mempolicy
    clone fork vfork execve execveat exit exit_group wait4 waitid pidfd_open setsid setpgid getsid getpgid getpgrp
    getpid getppid gettid getuid geteuid getgid getegid getresuid getresgid getgroups capget prctl arch_prctl
    setuid setgid setreuid setregid setresuid setresgid
    futex set_robust_list set_tid_address rseq restart_syscall getrlimit setrlimit prlimit64 getrusage times
    sched_yield sched_getaffinity sched_setaffinity sched_getparam sched_getscheduler sched_get_priority_max
    sched_get_priority_min getpriority setpriority getcpu uname sysinfo getrandom
    rt_sigaction rt_sigprocmask rt_sigreturn rt_sigpending rt_sigsuspend rt_sigtimedwait sigaltstack signalfd4 pause
    kill tkill tgkill alarm getitimer setitimer timer_create timer_settime timer_gettime timer_delete
    time gettimeofday clock_gettime clock_getres clock_nanosleep nanosleep
    timerfd_create timerfd_settime timerfd_gettime
    poll ppoll select pselect6 epoll_create epoll_create1 epoll_ctl epoll_wait epoll_pwait epoll_pwait2 eventfd2
    socket socketpair bind listen accept accept4 connect shutdown getsockname getpeername getsockopt setsockopt
    sendto recvfrom sendmsg recvmsg sendmmsg recvmmsg
    seccomp landlock_create_ruleset landlock_add_rule landlock_restrict_self
"""
_NEW_NAMESPACES = 0x7E020000
_F_SETOWN_EX = 15
_SOCKET_TYPE = 0xF
_AT_FDCWD = -100 & 0xFFFFFFFF
_IOCTLS = (termios.TCGETS, termios.FIONREAD, termios.FIONBIO, termios.FIOCLEX, termios.FIONCLEX)


def install_filter(policy: Policy) -> Listener:
    """Returns the listener on which the broker receives the calls that it decides."""
    flags = FilterFlag.NEW_LISTENER
    if flag_supported(flags | FilterFlag.WAIT_KILLABLE_RECV):  # Or a signal restarts a call that the broker has done.
        flags |= FilterFlag.WAIT_KILLABLE_RECV
    rules = Filter(Action.ERRNO | errno.ENOSYS, flags=flags)
    # For each call, the first rule that matches decides.
    _guard_files(rules, policy)
    _guard_processes(rules, policy)
    _guard_sockets(rules, policy)
    for number in _numbers(_ALLOWED):
        rules.allow(number)
    listener = rules.load()
    assert listener is not None
    return listener


def _guard_files(rules: Filter, policy: Policy) -> None:
    # Landlock does not cover a file's metadata.
    for number in _numbers("chmod fchmod fchmodat utimensat"):
        rules.notify(number)
    for number in _numbers("chown fchown lchown fchownat"):
        rules.errno(number, 0)  # Archivers that run as root insist on success.
    for number in _numbers("getxattr lgetxattr listxattr llistxattr setxattr lsetxattr fsetxattr"):
        rules.errno(number, errno.ENOTSUP)
    for request in _IOCTLS:
        rules.allow("ioctl", args=[_bits(1, request)])
    for kind in gpu.IOCTL_TYPES if policy.devices else ():
        rules.allow("ioctl", args=[_bits(1, kind << 8, 0xFF00)])
    rules.errno("ioctl", errno.ENOTTY)
    # It could fill the disk between two checks of the limit. libc falls back to writing.
    rules.errno("fallocate", errno.ENOTSUP)

    for name, flags in (("open", 1), ("openat", 2)):
        for number in _numbers(name):
            # Access mode 3 asks for neither reading nor writing, so Landlock lets it open anything.
            rules.errno(number, errno.EACCES, args=[_bits(flags, os.O_ACCMODE, os.O_ACCMODE)])
            if policy.landlock_abi < 3:
                rules.errno(number, errno.EACCES, args=[_bits(flags, os.O_TRUNC, os.O_ACCMODE | os.O_TRUNC)])
            # With link and unlink below, this is how libc reaches /dev/shm.
            rules.notify(number, args=[_bits(flags, os.O_RDWR, os.O_ACCMODE)])
            if policy.devices:
                # GPU drivers `fopen` their own /proc entry. Python and the loader set O_CLOEXEC, and need not wait.
                rules.notify(number, args=[_bits(flags, 0, os.O_CLOEXEC)])
                rules.notify(number, args=[_bits(flags, os.O_WRONLY, os.O_ACCMODE)])
    for number in _numbers("link unlink"):
        rules.notify(number)
    for number in _numbers("linkat unlinkat"):
        rules.notify(number, args=[_bits(0, _AT_FDCWD)])
    if policy.landlock_abi < 3:
        rules.errno("truncate", errno.EACCES)
    if policy.landlock_abi < 9 and not policy.network:
        rules.notify("connect")


def _guard_processes(rules: Filter, policy: Policy) -> None:
    rules.allow("clone", args=[_bits(0, 0, _NEW_NAMESPACES)])
    rules.errno("clone", errno.EPERM)
    # The warden stops answering when a run ends, so no process can flee to a new group while it is being killed.
    rules.notify("setsid")
    rules.notify("setpgid")
    for name in ("prlimit64", "sched_setaffinity"):
        rules.allow(name, args=[_bits(0, 0)])
        rules.notify(name)
    rules.allow("setpriority", args=[_bits(0, os.PRIO_PROCESS), _bits(1, 0)])
    rules.errno("setpriority", errno.EPERM)
    # These have the kernel signal or stall another process.
    for command in (fcntl.F_SETOWN, _F_SETOWN_EX, fcntl.F_SETLEASE):
        rules.errno("fcntl", errno.EPERM, args=[_bits(1, command)])
    if policy.landlock_abi < 6:
        for name in ("kill", "tkill", "tgkill"):
            rules.notify(name)


def _guard_sockets(rules: Filter, policy: Policy) -> None:
    # Streams only: a datagram socket names its peer in every message, out of the broker's sight.
    streams = [
        [_bits(0, socket.AF_UNIX), _bits(1, kind, _SOCKET_TYPE)] for kind in (socket.SOCK_STREAM, socket.SOCK_SEQPACKET)
    ]
    for stream in streams:
        rules.allow("socketpair", args=stream)
    if policy.network:
        for family in (socket.AF_INET, socket.AF_INET6):
            rules.allow("socket", args=[_bits(0, family)])
    if has_unix_sockets(policy.landlock_abi, policy.network):
        for stream in streams if policy.devices else streams[:1]:  # CUDA listens on a packet socket as it starts.
            rules.allow("socket", args=stream)
    rules.errno("socket", errno.EACCES)
    rules.errno("socketpair", errno.EACCES)


def _bits(argument: int, value: int, mask: int = 0xFFFFFFFF) -> ArgCmp:
    """The kernel ignores the upper half of an `int` argument, so a comparison must too."""
    return ArgCmp(argument, CmpOp.MASKED_EQ, value, mask)


def _numbers(names: str) -> list[int]:
    numbers = []
    for name in names.split():
        with suppress(ValueError):  # arm64 has only the newer form of many calls.
            numbers.append(syscall_nr(name))
    return numbers
