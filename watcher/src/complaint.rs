//! Logs a problem when it appears, not on every pass that meets it.

#[derive(Default)]
pub struct Complaint(Option<String>);

impl Complaint {
    pub fn update(&mut self, problem: Option<String>) {
        if let Some(new) = problem.as_ref().filter(|_| problem != self.0) {
            tracing::warn!("{new}");
        }
        self.0 = problem;
    }
}
