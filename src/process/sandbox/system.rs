//! The system's files that any program needs. `/etc` and `/usr` are not granted whole, since
//! secrets and projects live there too.

use std::path::{Path, PathBuf};

/// Each folder, with the paths in it that may be read.
const READABLE: [(&str, &[&str]); 6] = [
    (
        "/",
        &[
            "bin",
            "sbin",
            "lib",
            "lib32",
            "lib64",
            "nix/store",
            "gnu/store",
            "snap",
            "home/linuxbrew/.linuxbrew",
        ],
    ),
    ("/usr", &["bin", "sbin", "lib", "lib32", "lib64", "libexec", "include", "share", "local"]),
    (
        "/etc",
        &[
            "ld.so.cache",
            "ld.so.conf",
            "ld.so.conf.d",
            "passwd",
            "group",
            "nsswitch.conf",
            "hosts",
            "host.conf",
            "hostname",
            "resolv.conf",
            "gai.conf",
            "services",
            "protocols",
            "localtime",
            "timezone",
            "locale.alias",
            "os-release",
            "lsb-release",
            "debian_version",
            "mime.types",
            "apache2/mime.types",
            "httpd/mime.types",
            "httpd/conf/mime.types",
            "magic",
            "fonts",
            "gitconfig",
            "gitattributes",
            "ssl/certs",
            "ssl/cert.pem",
            "ssl/openssl.cnf",
            "ssl/ca-bundle.pem",
            "ca-certificates",
            "pki/ca-trust",
            "pki/tls/certs",
            "pki/tls/openssl.cnf",
            "crypto-policies",
        ],
    ),
    // The folders of other processes are left out, since their command lines can hold secrets.
    (
        "/proc",
        &[
            "cpuinfo",
            "meminfo",
            "stat",
            "loadavg",
            "uptime",
            "version",
            "filesystems",
            "sys/vm",
            "sys/kernel/osrelease",
        ],
    ),
    ("/sys", &["devices/system/cpu", "fs/cgroup", "kernel/mm/transparent_hugepage"]),
    ("/dev", &["random", "urandom"]),
];

/// Debian keeps part of each of these runtimes in `/etc/NAME-VERSION`.
const RUNTIME_SETTINGS: [&str; 3] = ["python3", "java", "perl"];

pub(super) const WRITABLE: [&str; 3] = ["/dev/null", "/dev/zero", "/dev/full"];

/// The granted files that programs read again while they run, and not only when they start.
pub(super) const REREAD: [&str; 4] =
    ["/etc/passwd", "/etc/group", "/etc/localtime", "/etc/gitconfig"];
pub(super) const REREAD_FOR_LOOKUPS: [&str; 3] =
    ["/etc/resolv.conf", "/etc/hosts", "/etc/nsswitch.conf"];
pub(super) const CERTIFICATE_BUNDLES: [&str; 2] = ["/etc/ssl/cert.pem", "/etc/ssl/ca-bundle.pem"];

pub(super) fn readable() -> impl Iterator<Item = PathBuf> {
    let listed = READABLE
        .iter()
        .flat_map(|(folder, names)| names.iter().map(move |name| Path::new(folder).join(name)));
    let settings = std::fs::read_dir("/etc").into_iter().flatten().flatten().filter(|entry| {
        RUNTIME_SETTINGS.iter().any(|name| entry.file_name().to_string_lossy().starts_with(name))
    });
    listed.chain(settings.map(|entry| entry.path()))
}
