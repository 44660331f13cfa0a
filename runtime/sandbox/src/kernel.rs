//! What this kernel's Landlock can do.

use toolmend_core::fault::Fault;

/// Before this version, Landlock refuses every rename or link between folders.
const MOVES_FILES: u32 = 2;
const STOPS_SIGNALS: u32 = 6;

#[derive(Debug, Clone, Copy)]
pub struct Kernel {
    /// Landlock's version. `None` where there is no Landlock.
    pub abi: Option<u32>,
}

impl Kernel {
    pub fn probe() -> Self {
        #[cfg(target_os = "linux")]
        let abi = super::linux::landlock_abi();
        #[cfg(not(target_os = "linux"))]
        let abi = None;
        Self { abi }
    }

    /// For a confined program that must move files between folders.
    pub fn check_moves(self) -> Result<(), Fault> {
        match self.abi {
            Some(abi) if abi < MOVES_FILES => Err(Fault::setup(
                format!(
                    "this kernel has Landlock ABI {abi}, under which no confined program can move \
                     a file to another folder, as a compiler must"
                ),
                "Use Linux 5.19 or newer, such as Ubuntu's HWE kernel or that of `wsl --update`. \
                 To run unconfined, set \"sandbox\": \"off\"",
            )),
            _ => Ok(()),
        }
    }

    pub fn stops_signals(self) -> bool {
        self.abi.is_none_or(|abi| abi >= STOPS_SIGNALS)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_landlock_cannot_build_and_the_remedy_names_the_kernel() {
        let moves = |abi| Kernel { abi }.check_moves();
        assert!(moves(Some(1)).unwrap_err().remedy.unwrap().contains("5.19"));
        assert!(moves(Some(2)).is_ok() && moves(None).is_ok());
    }
}
