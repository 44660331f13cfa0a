//! Reads a file as it grows, and then the one that takes its place.

use std::fs::File;
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

pub struct Follower {
    path: PathBuf,
    file: Option<File>,
    unfinished_line: Vec<u8>,
}

impl Follower {
    /// The file need not exist yet.
    pub fn of(path: PathBuf) -> Self {
        Self { path, file: None, unfinished_line: Vec::new() }
    }

    /// The whole lines that are new.
    pub fn read_on(&mut self) -> String {
        let inode = |file: &File| file.metadata().map(|found| found.ino()).ok();
        // Opened first, since the old file may still grow until it has been replaced.
        let successor = File::open(&self.path).ok();
        let successor = successor.filter(|new| self.file.as_ref().and_then(inode) != inode(new));
        let mut bytes = std::mem::take(&mut self.unfinished_line);
        for mut file in self.file.iter().chain(&successor) {
            let _ = file.read_to_end(&mut bytes);
        }
        self.file = successor.or(self.file.take());
        let whole = memchr::memrchr(b'\n', &bytes).map_or(0, |end| end + 1);
        self.unfinished_line = bytes.split_off(whole);
        String::from_utf8_lossy(&bytes).into_owned()
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn each_line_is_read_once_and_whole_across_a_replacement() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("log");
        let append = |text: &str| {
            let mut file = File::options().create(true).append(true).open(&path).unwrap();
            file.write_all(text.as_bytes()).unwrap();
        };
        let mut follower = Follower::of(path.clone());
        assert_eq!(follower.read_on(), "");
        append("a\nb");
        assert_eq!(follower.read_on(), "a\n");
        append("c\n");
        std::fs::rename(&path, folder.path().join("old")).unwrap();
        append("d\n");
        assert_eq!(follower.read_on(), "bc\nd\n");
        assert_eq!(follower.read_on(), "");
    }
}
