//! `RateLimiter\Permit`.

use std::cell::RefCell;
use std::rc::Rc;

use ext_php_rs::types::Zval;

use super::limiter::LimiterObject;
use super::zend::{self, Answer, Arguments, Class, Declaration, Method, Payload, Registered, Type, handler};
use crate::limiter::{Limiter, Permit};

const NAME: &str = "RateLimiter\\Permit";
pub const OBJECT: Type = Type::class(NAME);

thread_local! {
    /// What the running script has acquired, whether or not it still has the variables.
    static HELD: RefCell<Vec<(Rc<Limiter>, Rc<Permit>)>> = const { RefCell::new(Vec::new()) };
}

struct PermitObject {
    permit: Rc<Permit>,
    limiter: Zval,
}

impl Payload for PermitObject {
    fn class() -> &'static Class<Self> {
        static CLASS: Class<PermitObject> = Class::new();
        &CLASS
    }

    fn held(&self) -> Option<&Zval> {
        Some(&self.limiter)
    }
}

/// Makes the object, and sees to it that the permit ends with the script. `limiter` is a counted
/// reference to the `RateLimiter` that gave it.
pub fn to_object(permit: Permit, limiter: Zval) -> Zval {
    let permit = Rc::new(permit);
    if let Some(owner) = zend::payload_of::<LimiterObject>(&limiter).filter(|owner| !owner.is_private()) {
        HELD.with_borrow_mut(|held| {
            // A long-running script forgets what has ended, at a cost in proportion to what it adds.
            if held.len() == held.capacity() {
                held.retain(|(_, permit)| permit.is_held());
                held.reserve(held.len());
            }
            held.push((owner.limiter.clone(), permit.clone()));
        });
    }
    PermitObject::class().object([], PermitObject { permit, limiter })
}

pub fn release_all() {
    for (limiter, permit) in HELD.take() {
        // There is nobody left to tell, and the permit runs out by itself.
        _ = limiter.release(&permit);
    }
}

pub fn register() -> Registered {
    let methods = [
        Method::private_constructor(),
        Method::new("renew", handler!(renew)).returns(Type::BOOL),
        Method::new("release", handler!(release)).returns(Type::VOID),
    ];
    Declaration::new(NAME, methods).register::<PermitObject>()
}

fn parts(given: Arguments<'_>) -> Answer<(&LimiterObject, &Permit)> {
    let PermitObject { permit, limiter } = given.this()?;
    Ok((LimiterObject::held_as(limiter)?, permit))
}

fn renew(given: Arguments) -> Answer {
    let (limiter, permit) = parts(given)?;
    Ok(zend::boolean(limiter.renew(permit)?))
}

fn release(given: Arguments) -> Answer {
    let (limiter, permit) = parts(given)?;
    limiter.release(permit)?;
    Ok(Zval::new())
}
