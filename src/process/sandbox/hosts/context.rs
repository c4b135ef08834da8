//! What the tasks of one broker share.

use std::cell::RefCell;

use super::policy::HostPolicy;
use super::proxy::Proxies;
use crate::process::sandbox::refusals::Refusals;

pub(super) struct BrokerContext {
    pub policy: RefCell<HostPolicy>,
    pub proxies: Proxies,
    pub refusals: Refusals,
}
