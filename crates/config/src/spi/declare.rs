/// Declares a block's two types. Each field of the settings gets a setter of the same name and
/// docs on the options, which have an `overrides` field besides those that are listed.
///
/// | After the field's type | The setter takes |
/// |---|---|
/// | nothing | that type |
/// | `as text`, `as path` | whatever converts to a `String`, a `PathBuf` |
/// | `as texts` | a list of such text |
/// | `as bytes` | a `u64` |
/// | `as custom` | There is none: it is written by hand. |
///
/// ```
/// quillon_config::settings! {
///     /// What code sets.
///     pub struct UploadOptions {}
///
///     /// What is in force.
///     pub struct UploadSettings {
///         /// Where uploads go.
///         pub folder: std::path::PathBuf as path,
///         /// How many run at once.
///         pub max_parallel: usize,
///     }
/// }
///
/// let options = UploadOptions::new().folder("/srv/uploads").max_parallel(4);
/// ```
#[doc(hidden)]
#[macro_export]
macro_rules! settings {
    (
        $(#[$options_meta:meta])*
        pub struct $Options:ident { $($extra:tt)* }

        $(#[$settings_meta:meta])*
        $vis:vis struct $Settings:ident {$(
            $(#[doc = $doc:literal])*
            $(#[serde $serde:tt])?
            $field_vis:vis $field:ident: $type:ty $(as $kind:ident)?,
        )*}
    ) => {
        $(#[$options_meta])*
        #[derive(Clone, Debug, Default)]
        #[must_use]
        pub struct $Options {
            pub(crate) overrides: $crate::spi::Overrides,
            $($extra)*
        }

        impl $Options {
            /// Options with nothing set. What stays so comes from the config file, and then from
            /// the defaults in `reference.conf`.
            pub fn new() -> Self {
                Self::default()
            }

            $($crate::settings!(@setter [$(#[doc = $doc])*] $field $type, $($kind)?);)*
        }

        $(#[$settings_meta])*
        #[derive(Clone, serde::Serialize, serde::Deserialize)]
        #[serde(rename_all = "kebab-case", deny_unknown_fields)]
        #[non_exhaustive]
        $vis struct $Settings {
            $($(#[doc = $doc])* $(#[serde $serde])? $field_vis $field: $type,)*
        }
    };
    (@setter $docs:tt $field:ident $type:ty, custom) => {};
    (@setter $docs:tt $field:ident $type:ty,) => {
        $crate::settings!(@fn $docs $field(value: $type) value);
    };
    (@setter $docs:tt $field:ident $type:ty, bytes) => {
        $crate::settings!(@fn $docs $field(bytes: u64) bytes);
    };
    (@setter $docs:tt $field:ident $type:ty, text) => {
        $crate::settings!(@fn $docs $field(text: impl Into<String>) text.into());
    };
    (@setter $docs:tt $field:ident $type:ty, path) => {
        $crate::settings!(@fn $docs $field(path: impl Into<std::path::PathBuf>) path.into());
    };
    (@setter $docs:tt $field:ident $type:ty, texts) => {
        $crate::settings!(@fn $docs $field(texts: impl IntoIterator<Item = impl Into<String>>)
            Vec::<String>::from_iter(texts.into_iter().map(Into::into)));
    };
    (@fn [$($doc:tt)*] $field:ident($name:ident: $type:ty) $value:expr) => {
        $($doc)*
        pub fn $field(mut self, $name: $type) -> Self {
            let key = stringify!($field).replace('_', "-");
            self.overrides = self.overrides.with(&key, $value);
            self
        }
    };
}
