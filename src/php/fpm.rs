//! What FPM says of this worker's pool.

use ext_php_rs::zend::Function;

/// False if it may still start workers, or if this is not FPM.
pub fn is_pool_full() -> bool {
    let is_full = || {
        let status = Function::try_from_function("fpm_get_status")?.try_call(Vec::new()).ok()?;
        let status = status.array()?;
        let number = |name| status.get(name)?.long();
        // FPM does not tell its ceiling, but a pool that has met it has had its most workers busy.
        let is_at_ceiling = number("max-children-reached")? > 0
            && number("total-processes")? >= number("max-active-processes")?;
        Some(is_at_ceiling || status.get("process-manager")?.str()? == "static")
    };
    is_full().unwrap_or(false)
}
