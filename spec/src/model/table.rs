//! Dispatch tables.

use serde::{Deserialize, Serialize};

use super::{Namespace, snake_case, stem};

/// A dispatch table: an array of function pointers that a driver fills.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Table {
    /// The part of the API that it belongs to.
    pub namespace: Namespace,
    /// Its class, such as `Global`, `Device` or `DeviceExp`.
    pub class: String,
    /// The function in each slot.
    pub functions: Vec<String>,
}

impl Table {
    /// The name of its C type, such as `ze_device_exp_dditable_t`.
    pub fn name(&self) -> String {
        format!(
            "{}_{}_dditable_t",
            self.namespace.prefix(),
            snake_case(&self.class)
        )
    }

    /// The name of the function that fills it, such as `zeGetDeviceExpProcAddrTable`.
    pub fn getter(&self) -> String {
        format!("{}Get{}ProcAddrTable", self.namespace.prefix(), self.class)
    }

    /// The name of a function's slot, such as `pfnGetStatus`.
    #[doc(hidden)]
    pub fn slot_name(&self, function: &str) -> String {
        // `Exp` ends the name of a class, as in `TracerExp`, or marks a class's second table.
        let (stem, class) = (stem(function), &self.class);
        let whole = stem
            .strip_prefix(class)
            .filter(|rest| !rest.starts_with(char::is_lowercase));
        let name = whole.or_else(|| stem.strip_prefix(class.strip_suffix("Exp").unwrap_or(class)));
        format!("pfn{}", name.unwrap_or(stem))
    }
}
