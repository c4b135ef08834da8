//! Data that a restored backup or a fresh clone leaves behind is kept, and `status` says where.

use super::*;

impl Scene {
    /// Writes the row `old`, makes a backup, and writes the row `new` in a later install. It then
    /// runs `meanwhile`, and copies the backup over the stores.
    fn restore_over_newer_data(&self, meanwhile: impl FnOnce()) {
        let stores = self.home.join(".local/state/kitbag/toolkits");
        let backup = self.root.join("backup");
        self.add_row("old");
        self.program("cp").arg("-Rp").arg(&stores).arg(&backup).run().ok();
        self.prune_install();
        assert_eq!(self.add_row("new"), at("1.0.0", &["old", "new"]));
        meanwhile();
        self.program("cp").arg("-Rpf").arg(backup.join(".")).arg(&stores).run().ok();
        assert_eq!(self.rows_of("a"), at("1.0.0", &["old"]));
    }

    fn prune_install(&self) {
        self.kitbag(&["remove", "a", "--yes"]).ok();
        self.kitbag(&["prune"]).ok();
        self.use_package("tool==1.0.0");
    }

    /// Checks that `status` names the newer data, and that it is set aside when its place goes.
    #[track_caller]
    fn keeps_newer_data(&self) {
        let has_new_row = |file: &PathBuf| self.read(file).contains("new");
        let mut files = files_under(&self.home.join(".local/state/kitbag/toolkits"));
        files.retain(|file| file.ends_with("rows.txt") && has_new_row(file));
        assert_contains(self.warnings("a"), files[0].parent().unwrap().to_str().unwrap());

        self.prune_install();
        assert_eq!(self.rows_of("a"), at("1.0.0", &["old"]));
        assert!(self.set_aside("rows.txt").iter().any(has_new_row));
        assert_lacks(self.warnings("a"), "another copy");
        assert_contains(self.kitbag(&["status", "a"]).ok().stdout, "set-aside");
    }
}

#[test]
fn newer_data_in_another_install_outlives_a_restored_backup() {
    let scene = Scene::with_ledger(TEXT_FILE);
    scene.restore_over_newer_data(|| {});
    scene.keeps_newer_data();
}

#[test]
fn newer_data_that_waits_for_an_install_outlives_a_restored_backup() {
    let scene = Scene::with_ledger(TEXT_FILE);
    scene.restore_over_newer_data(|| scene.prune_install());
    scene.keeps_newer_data();
}

#[test]
fn a_clone_in_the_place_of_its_original_is_told_how_to_get_the_data() {
    let scene = Scene::with_ledger(TEXT_FILE);
    scene.commit(&scene.project, DAY);
    scene.add_row("a");
    let data = || PathBuf::from(scene.status("a")["data"].as_str().unwrap());
    let earlier = data();
    scene.program("git").args(["clone", "-q", ".", "../clone"]).run().ok();
    fs::remove_dir_all(&scene.project).unwrap();
    fs::rename(scene.root.join("clone"), &scene.project).unwrap();

    let warnings = scene.warnings("a");
    for part in ["replaced an earlier one", earlier.to_str().unwrap(), "`kitbag status a`"] {
        assert_contains(&warnings, part);
    }
    scene.add_row("anything");
    fs::copy(earlier.join("rows.txt"), data().join("rows.txt")).unwrap();
    assert_eq!(scene.rows_of("a"), at("1.0.0", &["a"]));
}
