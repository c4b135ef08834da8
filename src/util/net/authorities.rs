//! The certificate authorities that `SSL_CERT_FILE` and `SSL_CERT_DIR` name.

use std::env;
use std::ffi::OsString;
use std::path::Path;

use reqwest::Certificate;
use rustls::RootCertStore;
use rustls_native_certs::load_certs_from_paths;

use crate::platform::System;

/// Returns the authorities that the verifier of `system` must be given besides its own. On Linux it
/// reads both variables by itself, and on macOS it knows only the keychain.
pub fn of_variables(
    system: System,
    variable: impl Fn(&str) -> Option<OsString>,
) -> Vec<Certificate> {
    if system == System::Linux {
        return Vec::new();
    }
    let variable = |name| variable(name).filter(|value| !value.is_empty());
    let file = variable("SSL_CERT_FILE");
    let mut readings = vec![load_certs_from_paths(file.as_ref().map(Path::new), None)];
    for folder in variable("SSL_CERT_DIR").iter().flat_map(env::split_paths) {
        readings.push(load_certs_from_paths(None, Some(&folder)));
    }
    let mut authorities = Vec::new();
    for reading in readings {
        for error in reading.errors {
            tracing::warn!("SSL_CERT_FILE or SSL_CERT_DIR names what cannot be read: {error}");
        }
        // A single malformed certificate would make the verifier refuse them all.
        for certificate in reading.certs {
            if RootCertStore::empty().add(certificate.clone()).is_ok() {
                authorities.extend(Certificate::from_der(&certificate));
            }
        }
    }
    authorities
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    const AUTHORITY: &str = "\
-----BEGIN CERTIFICATE-----
MIIBNDCB56ADAgECAhRnLwpvJzySoBgId6tsSEw1tR1EFzAFBgMrZXAwDzENMAsG
A1UEAwwEdGVzdDAgFw0yNjEyMzExMzE2NTVaGA8yMTI2MTIwNzEzMTY1NVowDzEN
MAsGA1UEAwwEdGVzdDAqMAUGAytlcAMhALkHkxQWQAkGYfRz9Uy3QpQTVNK2UrZy
5muBFF7Jqa5Oo1MwUTAdBgNVHQ4EFgQUEJ/Yv5GMJg+1zKgAR5ZCBSi8dXgwHwYD
VR0jBBgwFoAUEJ/Yv5GMJg+1zKgAR5ZCBSi8dXgwDwYDVR0TAQH/BAUwAwEB/zAF
BgMrZXADQQDG058d0zPMx9P4k9eMJ9C56aJX/MfwLAgWY76bo1CdZDPJ2YQLoxmG
4/ou0+gwmYgZbfYuPm0QxOEnjaXnzcAI
-----END CERTIFICATE-----
";
    const MALFORMED: &str = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n";

    #[test]
    fn on_macos_both_variables_add_the_certificates_that_can_be_read() {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("bundle.pem");
        fs::write(&file, [MALFORMED, AUTHORITY].concat()).unwrap();
        let count = |system, set: &str, path: &Path| {
            of_variables(system, |name| (name == set).then(|| path.into())).len()
        };

        assert_eq!(count(System::MacOs, "SSL_CERT_FILE", &file), 1);
        assert_eq!(count(System::MacOs, "SSL_CERT_DIR", folder.path()), 1);
        assert_eq!(count(System::MacOs, "SSL_CERT_FILE", &folder.path().join("gone")), 0);
        assert_eq!(count(System::MacOs, "OTHER", &file), 0);
        assert_eq!(count(System::Linux, "SSL_CERT_FILE", &file), 0);
    }
}
