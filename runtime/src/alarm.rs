//! Tells whether some files may have changed, without looking at them.
//!
//! The kernel notes a change before the call that makes it returns. So a request that follows a
//! save on this machine finds the alarm rung.

use std::path::PathBuf;

#[cfg(target_os = "linux")]
use rustix::fs::inotify::{self, CreateFlags, WatchFlags};

#[cfg(target_os = "linux")]
pub struct Alarm {
    events: std::os::fd::OwnedFd,
    files: Vec<PathBuf>,
    is_set: bool,
}

#[cfg(target_os = "linux")]
impl Alarm {
    /// `None` if the system has no means for it. The files need not exist.
    pub fn on(files: Vec<PathBuf>) -> Option<Self> {
        let events = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok()?;
        Some(Self { events, files, is_set: false })
    }

    /// Returns whether it had rung. It keeps ringing while a file cannot be watched.
    pub fn reset(&mut self) -> bool {
        if self.is_set && rustix::io::ioctl_fionread(&self.events) == Ok(0) {
            return false;
        }
        while rustix::io::read(&self.events, &mut [0; 4096]).is_ok_and(|length| length > 0) {}
        // A name may now stand for another file.
        self.is_set = self.set().is_some();
        true
    }

    fn set(&self) -> Option<()> {
        let renamed = WatchFlags::CREATE | WatchFlags::DELETE | WatchFlags::MOVE;
        let written = WatchFlags::MODIFY | WatchFlags::ATTRIB | WatchFlags::MOVE_SELF;
        for file in &self.files {
            inotify::add_watch(&self.events, file.parent()?, renamed).ok()?;
            // Any folder on the way to a link's target could be replaced.
            if file.is_symlink() {
                return None;
            }
            match inotify::add_watch(&self.events, file, written) {
                Ok(_) | Err(rustix::io::Errno::NOENT) => {}
                Err(_) => return None,
            }
        }
        Some(())
    }
}

#[cfg(not(target_os = "linux"))]
pub enum Alarm {}

#[cfg(not(target_os = "linux"))]
impl Alarm {
    pub fn on(_: Vec<PathBuf>) -> Option<Self> {
        None
    }

    pub fn reset(&mut self) -> bool {
        match *self {}
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn it_rings_once_for_each_way_to_save_and_not_for_a_neighbours_writes() {
        let (folder, elsewhere) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        let [file, other] = ["file", "other"].map(|name| folder.path().join(name));
        let draft = elsewhere.path().join("draft");
        fs::write(&other, "").unwrap();
        let mut alarm = Alarm::on(vec![file.clone()]).unwrap();
        assert!(alarm.reset());
        let saves: [&dyn Fn() -> std::io::Result<()>; 5] = [
            &|| fs::write(&file, "made"),
            &|| fs::write(&file, "written"),
            &|| fs::write(&draft, "new").and_then(|()| fs::rename(&draft, &file)),
            &|| fs::write(&file, "written again"),
            &|| fs::remove_file(&file),
        ];
        for (step, save) in saves.iter().enumerate() {
            fs::write(&other, "unrelated").unwrap();
            assert!(!alarm.reset(), "before step {step}");
            save().unwrap();
            assert!(alarm.reset(), "after step {step}");
        }
    }

    #[test]
    fn it_keeps_ringing_for_a_link_and_for_a_missing_folder() {
        let top = tempfile::tempdir().unwrap();
        let (folder, file) = (top.path().join("folder"), top.path().join("folder/file"));
        let mut alarm = Alarm::on(vec![file.clone()]).unwrap();
        assert!(alarm.reset() && alarm.reset());
        fs::create_dir(folder).unwrap();
        assert!(alarm.reset() && !alarm.reset());
        std::os::unix::fs::symlink("elsewhere", &file).unwrap();
        assert!(alarm.reset() && alarm.reset());
    }
}
