//! How the program around the actors is set up. It is the same for every arm.

use std::sync::{Mutex, OnceLock};

use clap::ValueEnum;
use tracing::level_filters::LevelFilter;
use tracing::{Instrument, Span};
use tracing_subscriber::prelude::*;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(crate) enum Setting {
    /// No `tracing` subscriber.
    Bare,
    /// The `fmt` subscriber at INFO, writing to a file.
    Logged,
    /// That, and the sender is inside a span.
    Traced,
    /// That, with `tracing-opentelemetry` and a trace that is not sampled.
    #[cfg(feature = "opentelemetry")]
    SampledOut,
    /// That, with a trace that is sampled. Its spans are made and ended, but not exported.
    #[cfg(feature = "opentelemetry")]
    Sampled,
}

static SETTING: OnceLock<Setting> = OnceLock::new();

impl Setting {
    pub(crate) fn install(self) {
        SETTING.get_or_init(|| self);
        if self == Self::Bare {
            return;
        }
        let file = Mutex::new(tempfile::tempfile().expect("there is a place for the log"));
        let log = tracing_subscriber::fmt().with_max_level(LevelFilter::INFO);
        let log = log.with_writer(quillon::name_actors(file)).finish();
        #[cfg(feature = "opentelemetry")]
        if let Self::SampledOut | Self::Sampled = self {
            use opentelemetry::trace::TracerProvider;
            use opentelemetry_sdk::trace::{Sampler, SdkTracerProvider};

            let root = if self == Self::Sampled {
                Sampler::AlwaysOn
            } else {
                Sampler::AlwaysOff
            };
            let tracers =
                SdkTracerProvider::builder().with_sampler(Sampler::ParentBased(root.into()));
            let tracer = tracers.build().tracer("bench");
            return log
                .with(tracing_opentelemetry::layer().with_tracer(tracer))
                .init();
        }
        log.init();
    }
}

/// Puts a workload's driver inside a span, if the setting has one.
pub(crate) fn drive<F: Future>(driver: F) -> impl Future<Output = F::Output> {
    driver.instrument(match SETTING.get() {
        Some(Setting::Bare | Setting::Logged) | None => Span::none(),
        Some(_) => tracing::info_span!("request"),
    })
}
