use std::borrow::Cow;

/// How to replay.
///
/// ```
/// use quillon_deadletters::ReplayOptions;
///
/// let options = ReplayOptions::new().to("/user/checkout-v2").rate(500.0);
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct ReplayOptions {
    pub(super) to: Option<String>,
    pub(super) payload: Option<Vec<u8>>,
    pub(super) via: Option<Cow<'static, str>>,
    pub(super) rate: Option<f64>,
    pub(super) window: Option<u16>,
    pub(super) dry_run: bool,
    pub(super) allow_early: bool,
    pub(super) allow_redacted: bool,
    pub(super) include_in_doubt: bool,
    pub(super) all_handlers: bool,
}

impl ReplayOptions {
    /// The stored payload, to the recorded recipient, at full speed.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sends to this path instead of the recorded one.
    pub fn to(mut self, path: impl ToString) -> Self {
        self.to = Some(path.to_string());
        self
    }

    /// Replaces the payload of one letter, and keeps the original. For an actor it is JSON, of the
    /// stored version or the current one, and must decode.
    pub fn payload(mut self, payload: impl Into<Vec<u8>>) -> Self {
        self.payload = Some(payload.into());
        self
    }

    /// Names the interface in the letter's history. Default: `code`.
    pub fn via(mut self, interface: impl Into<Cow<'static, str>>) -> Self {
        self.via = Some(interface.into());
        self
    }

    /// Paces a bulk replay to this many letters a second.
    pub fn rate(mut self, per_second: f64) -> Self {
        self.rate = Some(per_second);
        self
    }

    /// How many letters a bulk replay may have with actors that have not finished with them. If the
    /// process is killed, that many are in doubt. Default: 256.
    pub fn window(mut self, letters: u16) -> Self {
        self.window = Some(letters);
        self
    }

    /// Replays the letter of a scheduled send before its time has come.
    pub fn allow_early(mut self, allow: bool) -> Self {
        self.allow_early = allow;
        self
    }

    /// Makes every check but that for mailbox room, and reports what would happen, but changes nothing.
    pub fn dry_run(mut self, dry_run: bool) -> Self {
        self.dry_run = dry_run;
        self
    }

    /// Replays letters as the sanitizer left them.
    pub fn allow_redacted(mut self, allow: bool) -> Self {
        self.allow_redacted = allow;
        self
    }

    /// Lets a bulk replay include letters that may already have taken effect.
    pub fn include_in_doubt(mut self, include: bool) -> Self {
        self.include_in_doubt = include;
        self
    }

    /// Asks a transport to address every handler, not only the one that failed. One message then
    /// replays every waiting letter of that event, selected or not.
    pub fn all_handlers(mut self, all: bool) -> Self {
        self.all_handlers = all;
        self
    }
}
