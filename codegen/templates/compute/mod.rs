//! A type for each handle of the spec, and a method for each function.
//!
//! Every `unsafe` block here is sound for one reason. Its handles come from living objects of the
//! one driver, each pointer leads to a local value or a slice of the length that is passed with it,
//! and the model has no further condition for the function, or the method is `unsafe` and states it.

#![allow(unused_imports, reason = "a release need not use every form of parameter")]
#![allow(unused_qualifications, reason = "two modules have a `Device`, so every class is named by its path")]
#![allow(clippy::undocumented_unsafe_blocks, reason = "the reason is above")]
#![allow(clippy::needless_question_mark, reason = "one output is written as each of several is")]
#![allow(clippy::too_many_arguments, clippy::type_complexity, reason = "the spec chooses the parameters")]
#![allow(clippy::wrong_self_convention, clippy::new_ret_no_self, clippy::should_implement_trait, reason = "the spec chooses the names")]

use std::ffi::{c_char, c_int, c_uint, c_void};
use std::ptr::null_mut;

use level_zero::api::sys::Extends;
use level_zero::{ApiId, ze, zel, zer, zes, zet, zex};

use crate::error::Result;
use crate::object::{
    Call, Extension, List, array, checks, const_array, destroyed_by, destroyers, extensions, object, string,
};

mod checks;
mod destroy;
pub(crate) mod objects;
pub(crate) mod sysman;
pub(crate) mod tools;
