//! What the `quillon` builder needs of this crate. It is not for applications, and changes freely.

pub use crate::api::ClusterView;
pub use crate::options::AdminSettings;
pub use crate::server::Wiring;
