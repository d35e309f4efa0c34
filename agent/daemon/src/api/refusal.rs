//! The API's answer to a request that it will not serve.

use std::fmt::Display;

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde::Serialize;

/// An error as `{"error": ..., "fix": ...}`, with `line` when one line of the body is at fault.
#[derive(Debug, Serialize)]
pub struct Refusal {
    #[serde(skip)]
    pub(super) status: StatusCode,
    error: String,
    fix: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    line: Option<u64>,
}

impl Refusal {
    /// What is wrong, and its cure.
    pub fn new(status: StatusCode, error: impl Display, fix: impl Display) -> Self {
        Self { status, error: error.to_string(), fix: fix.to_string(), line: None }
    }

    /// The same, naming the body's `line`, counted from 1.
    pub fn at_line(self, line: u64) -> Self {
        Self { line: Some(line), error: format!("line {line}: {}", self.error), ..self }
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        (self.status, Json(self)).into_response()
    }
}
