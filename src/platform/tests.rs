//! What the interface promises on every system.

use std::fs;
use std::io::ErrorKind;

use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::file_status::FileStatus;
use super::files::open_file_or_folder;
use super::local_socket::{LocalListener, LocalStream};
use super::permissions::{Visibility, create_dir_all};
use super::{owner, process, rename};

#[tokio::test]
async fn clients_reach_a_listener_at_once_and_are_refused_once_it_has_gone() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("host.sock");
    let listener = LocalListener::bind(&path).unwrap();
    let serve = async {
        for _ in 0..3 {
            let stream = listener.accept().await.unwrap();
            assert_eq!(stream.peer_process(), Some(std::process::id()));
            let (mut input, mut output) = stream.into_pipes().unwrap();
            output.write_u8(input.read_u8().await.unwrap() + 10).await.unwrap();
            // This ends only when the client has dropped its writing half.
            assert_eq!(input.read_to_end(&mut Vec::new()).await.unwrap(), 0);
        }
    };
    let ask = async |number| {
        let stream = LocalStream::connect(&path).await.unwrap();
        let (mut input, mut output) = stream.into_halves();
        output.write_u8(number).await.unwrap();
        assert_eq!(input.read_u8().await.unwrap(), number + 10);
        drop(output);
        assert_eq!(input.read_to_end(&mut Vec::new()).await.unwrap(), 0);
    };
    tokio::join!(serve, ask(1), ask(2), ask(3));

    drop(listener);
    // The runtime may need a turn to let go of the listener.
    let refusal = loop {
        match LocalStream::connect(&path).await {
            Ok(_) => tokio::task::yield_now().await,
            Err(error) => break error,
        }
    };
    assert_eq!(refusal.kind(), ErrorKind::ConnectionRefused);
}

#[test]
fn a_file_keeps_its_id_under_other_names_and_a_replacement_has_another() {
    let folder = tempfile::tempdir().unwrap();
    let [file, link, draft] = ["file", "link", "draft"].map(|name| folder.path().join(name));
    let status = |path| FileStatus::of(path).unwrap();
    fs::write(&file, "old").unwrap();
    fs::hard_link(&file, &link).unwrap();
    let before = status(&file);
    assert_eq!((before.id(), before.link_count()), (status(&link).id(), 2));
    let age = before.changed_at().unwrap().elapsed().unwrap_or_default();
    assert!(age.as_secs() < 600);

    fs::write(&draft, "new").unwrap();
    rename::replace(&draft, &file).unwrap();
    assert_ne!(status(&file).number(), before.number());
    assert_ne!(status(&file).change_stamp(), before.change_stamp());
}

#[test]
fn a_private_folder_is_this_user_s() {
    let root = tempfile::tempdir().unwrap();
    let folder = root.path().join("a/b");
    create_dir_all(&folder, Visibility::Private).unwrap();
    assert!(owner::is_owned_by_this_user(&open_file_or_folder(&folder).unwrap()));
}

#[test]
fn a_process_has_ended_only_once_it_has() {
    let mut command = std::process::Command::new(std::env::current_exe().unwrap());
    let child = command.arg("--help").stdout(std::process::Stdio::piped()).spawn().unwrap();
    let id = child.id();
    child.wait_with_output().unwrap();
    assert!(process::has_ended(id));
    assert!(!process::has_ended(std::process::id()) && !process::has_ended(0));
}
