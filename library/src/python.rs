//! The Python helpers in `python/`, embedded so that a release carries its own.

macro_rules! embed {
    ($($name:literal),*) => {
        &[$((concat!("library/", $name), include_str!(concat!("../python/library/", $name)))),*]
    };
}

/// Each file of the Python package `library`: its path below a `sys.path` entry, and its text.
pub const FILES: &[(&str, &str)] = embed![
    "__init__.py",
    "_apple_key.py",
    "_service.py",
    "app_store.py",
    "blob.py",
    "images.py",
    "manual.py",
    "xcode.py"
];
