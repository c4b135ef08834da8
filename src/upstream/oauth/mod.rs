//! Logins to remote toolkits. rmcp speaks the protocol; this module decides when, and keeps what
//! comes of it.
//!
//! A host never opens a browser. It sends and refreshes the stored token, and notes what a server
//! asked for; `kitbag login` reads that note and talks to the person.

mod browser;
mod callback;
mod credentials;
mod discovery;
mod http;
mod login;
mod migration;
mod store;

pub use browser::open_browser;
pub use credentials::{AuthRemedy, Credentials};
pub use discovery::resource_url;
pub use login::{Account, PendingLogin};
pub use migration::{migrate_login, withhold_old_login};
