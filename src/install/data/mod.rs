//! Keeps what servers write inside their installs, and in their home folders if they are sandboxed.
//!
//! Each toolkit has a [`Store`] in the state folder, which holds its installs. One of them is live:
//! every process of the toolkit runs from it, in every host, so there is one copy of the data. At a
//! change of version the data is copied to the new install while no process runs, and that install
//! becomes the live one only once its server has started.
//!
//! Start at `store.rs`, which shows a store's layout. `registry.rs` finds a toolkit's store,
//! `inventory.rs` tells the server's files from the installer's, `turn.rs` decides which install a
//! host starts from, and `change.rs` moves the data.

mod change;
mod cleanup;
mod commands;
mod files;
mod harness_id;
mod holds;
pub mod import;
mod installs;
pub mod inventory;
mod legacy;
pub mod lookup;
mod owner;
pub mod owner_from_spec;
mod parcel;
mod registry;
mod renames;
mod store;
mod store_lock;
pub mod trial;
mod turn;

pub(super) use change::PendingMove;
pub(super) use cleanup::{remove_install, tidy, unused_installs};
pub use commands::Obstacle;
pub(super) use files::{copy_entry, copy_while_still};
pub use holds::Hold;
pub(super) use holds::Holder;
pub(super) use installs::{DraftInstall, Install};
pub(super) use legacy::Legacy;
pub(super) use owner::{Neighbour, Neighbours, Owner, PackageIdentity};
pub(super) use parcel::{DataTarget, copy_home};
pub(super) use registry::{
    ListedStore, all_stores, claim, find, identify, mark_harness, mark_removed, rename, stores_of,
    unclaimed,
};
pub use store::{Purpose, Store};
pub(super) use store_lock::StoreLock;
pub(super) use turn::{StartAttempt, StartStep, may_move};
