/// What a check found wrong, and at which key of its block. The key leads to the file and line.
#[derive(Clone, Debug)]
pub struct Invalid {
    /// Never empty. The error is reported at the first of these that the file gave.
    pub(super) keys: Vec<Vec<String>>,
    pub(super) problem: String,
}

impl Invalid {
    /// The value at `key` cannot work.
    pub fn new(key: &str, problem: impl ToString) -> Self {
        Self {
            keys: vec![vec![key.into()]],
            problem: problem.to_string(),
        }
    }

    /// The value at `key` has a part in the same problem.
    #[must_use]
    pub fn or_at(mut self, key: &[&str]) -> Self {
        self.keys.push(key.iter().map(|&it| it.into()).collect());
        self
    }

    /// The same, for a block that has the checked one under `key`.
    #[must_use]
    pub fn under(mut self, key: &str) -> Self {
        for path in &mut self.keys {
            path.insert(0, key.into());
        }
        self
    }
}
