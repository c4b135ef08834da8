//! What the tasks of one broker share.

use std::cell::RefCell;

use super::policy::Policy;
use super::proxy::Proxies;
use crate::process::sandbox::refusals::Refusals;

pub(super) struct Context {
    pub policy: RefCell<Policy>,
    pub proxies: Proxies,
    pub refusals: Refusals,
}
