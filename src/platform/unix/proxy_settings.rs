//! The exceptions in the system's own proxy settings. Only macOS has such settings.

pub use crate::platform::types::ProxyExceptions;

#[cfg(not(target_os = "macos"))]
pub fn exceptions() -> ProxyExceptions {
    ProxyExceptions::default()
}

#[cfg(target_os = "macos")]
pub fn exceptions() -> ProxyExceptions {
    use system_configuration::core_foundation::array::CFArray;
    use system_configuration::core_foundation::base::{CFType, TCFType};
    use system_configuration::core_foundation::number::CFNumber;
    use system_configuration::core_foundation::string::CFString;
    use system_configuration::dynamic_store::SCDynamicStoreBuilder;

    let store = SCDynamicStoreBuilder::new("kitbag").build();
    let Some(settings) = store.and_then(|store| store.get_proxies()) else {
        return ProxyExceptions::default();
    };
    let setting = |key| settings.find(CFString::from_static_string(key));
    let mut entries = Vec::new();
    if let Some(list) = setting("ExceptionsList").and_then(|it| it.downcast::<CFArray>()) {
        for item in list.get_all_values() {
            // SAFETY: the settings are a property list, so each item is a Core Foundation object,
            // and `list` keeps it alive.
            let item = unsafe { CFType::wrap_under_get_rule(item) };
            entries.extend(item.downcast::<CFString>().map(|entry| entry.to_string()));
        }
    }
    let flag = setting("ExcludeSimpleHostnames").and_then(|it| it.downcast::<CFNumber>());
    ProxyExceptions { entries, has_simple_names: flag.and_then(|it| it.to_i32()) == Some(1) }
}
