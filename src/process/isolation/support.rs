//! Which parts of isolation have been seen to work on this machine.

use crate::Diagnostic;

/// Each field is `None` if that part of isolation works. Otherwise it says why the part is missing
/// and how to get it.
#[derive(Clone, Debug, Default)]
pub struct Support {
    /// Isolation as a whole. If that is missing, the other fields mean nothing.
    pub(super) everything: Option<Diagnostic>,
    /// Hiding existing files, and making them read-only.
    pub(super) files: Option<Diagnostic>,
    /// Refusing to create protected files that do not exist yet.
    pub(super) new_files: Option<Diagnostic>,
    /// Hiding the environments of other processes.
    pub(super) environments: Option<Diagnostic>,
}

impl Support {
    /// What toolkits can do here that isolation is meant to prevent, each with its cause and its remedy.
    pub fn gaps(&self) -> Vec<Diagnostic> {
        if let Some(why) = &self.everything {
            let summary = "isolation is not enforced here: toolkits can read and change all that \
                           you can, each other's secrets and the settings included";
            return vec![why.clone().within(summary)];
        }
        let parts = [
            (
                &self.files,
                "read each other's secrets and kitbag's own files, and change the settings",
            ),
            (&self.new_files, "add a file of settings where there is none yet"),
            (&self.environments, "read other processes' environments"),
        ];
        let mut gaps = Vec::new();
        for (missing, what) in parts {
            if let Some(why) = missing {
                let summary = format!("isolation is incomplete here: toolkits can {what}");
                gaps.push(why.clone().within(summary));
            }
        }
        gaps
    }
}
