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
    line: Option<usize>,
}

impl Refusal {
    /// What is wrong, and its cure.
    pub fn new(status: StatusCode, error: impl Display, fix: impl Display) -> Self {
        Self { status, error: error.to_string(), fix: fix.to_string(), line: None }
    }

    /// A 400 for the body's `line`, counted from 1.
    pub fn at_line(line: usize, error: impl Display) -> Self {
        let fix = "correct that line and send the whole request again; none of it was taken";
        Self { line: Some(line), ..Self::new(StatusCode::BAD_REQUEST, format_args!("line {line}: {error}"), fix) }
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        (self.status, Json(self)).into_response()
    }
}
