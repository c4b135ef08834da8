//! What differs between the eras once the handshake is done.

mod legacy;
pub mod modern;

pub use legacy::Legacy;
pub use modern::Modern;

pub enum Dialect {
    Legacy(Legacy),
    Modern(Modern),
}
