//! Module procedures of gfortran (`__m_MOD_p`) and Flang (`_QMmPp`). Both fold names to lower case.

use super::before_first_dot;

pub(super) fn demangle(name: &str) -> Option<String> {
    let (module, procedure) = match name.strip_prefix("__") {
        Some(rest) => rest.split_once("_MOD_")?,
        None => name.strip_prefix("_QM")?.split_once('P')?,
    };
    let procedure = before_first_dot(procedure);
    let is_folded = !module.is_empty() && !module.bytes().any(|byte| byte.is_ascii_uppercase());
    (is_folded && !procedure.is_empty()).then(|| format!("{module}::{procedure}"))
}
