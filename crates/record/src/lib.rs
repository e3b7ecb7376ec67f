//! Recording a command's calls with uftrace or strace.
