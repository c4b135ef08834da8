//! The exceptions in the proxy settings of Windows.

use windows_registry::CURRENT_USER;

pub use crate::platform::types::ProxyExceptions;

const KEY: &str = r"Software\Microsoft\Windows\CurrentVersion\Internet Settings";
/// This entry stands for "Don't use the proxy server for local (intranet) addresses".
const SIMPLE_NAMES: &str = "<local>";

pub fn exceptions() -> ProxyExceptions {
    let list = CURRENT_USER.open(KEY).and_then(|key| key.get_string("ProxyOverride"));
    parse(&list.unwrap_or_default())
}

fn parse(list: &str) -> ProxyExceptions {
    let mut exceptions = ProxyExceptions::default();
    for entry in list.split(';').map(str::trim).filter(|entry| !entry.is_empty()) {
        if entry.eq_ignore_ascii_case(SIMPLE_NAMES) {
            exceptions.has_simple_names = true;
        } else {
            exceptions.entries.push(entry.into());
        }
    }
    exceptions
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_entry_for_local_addresses_is_no_host() {
        let exceptions = super::parse("*.corp; 10.*;;<local>");
        assert_eq!(exceptions.entries, ["*.corp", "10.*"]);
        assert!(exceptions.has_simple_names);
    }
}
