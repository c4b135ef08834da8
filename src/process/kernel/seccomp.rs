//! Compiles seccomp filters.

use std::collections::BTreeMap;

use nix::libc::{self, c_int, c_long};
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition,
    SeccompFilter, SeccompRule,
};

/// A test of one argument of a system call: its position, the comparison, and the value to compare
/// it with.
pub type Test = (u8, SeccompCmpOp, c_int);
/// The number of a system call, and the cases in which it matches. It matches if all the tests of
/// any one case hold. With no cases, it always matches.
pub type Rule = (c_long, Vec<Vec<Test>>);

/// Tests that all of `bits` are set in the argument at this position.
pub fn has_bits(argument: u8, bits: c_int) -> Test {
    (argument, SeccompCmpOp::MaskedEq(bits as u64), bits)
}

/// A filter that fails the matching calls with `errno`.
pub fn refusing(calls: Vec<Rule>, errno: c_int) -> Result<BpfProgram, BackendError> {
    let condition = |(argument, relation, value): Test| {
        SeccompCondition::new(argument, SeccompCmpArgLen::Dword, relation, value as u64)
    };
    let rule = |tests: Vec<Test>| {
        SeccompRule::new(tests.into_iter().map(condition).collect::<Result<_, _>>()?)
    };
    let mut rules = BTreeMap::new();
    for (call, cases) in calls {
        rules.insert(call, cases.into_iter().map(rule).collect::<Result<_, _>>()?);
    }
    let refuse = SeccompAction::Errno(errno as u32);
    SeccompFilter::new(rules, SeccompAction::Allow, refuse, std::env::consts::ARCH.try_into()?)?
        .try_into()
}

/// A filter that stops the matching calls until its listener answers them.
pub fn notifying(calls: Vec<Rule>) -> Result<BpfProgram, BackendError> {
    // seccompiler has no action for user notification. So the filter is compiled to refuse the
    // calls, and that action is then replaced.
    let mut filter = refusing(calls, libc::ENOSYS)?;
    let refusal = libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32;
    replace_action(&mut filter, refusal, libc::SECCOMP_RET_USER_NOTIF);
    Ok(filter)
}

/// Changes `filter` to let programs of another architecture, such as 32-bit ones, run unfiltered.
/// As seccompiler builds it, it would kill them.
pub fn sparing_other_architectures(mut filter: BpfProgram) -> BpfProgram {
    replace_action(&mut filter, libc::SECCOMP_RET_KILL_PROCESS, libc::SECCOMP_RET_ALLOW);
    filter
}

fn replace_action(filter: &mut BpfProgram, old: u32, new: u32) {
    let returns = (libc::BPF_RET | libc::BPF_K) as u16;
    for step in filter.iter_mut().filter(|step| step.code == returns && step.k == old) {
        step.k = new;
    }
}
