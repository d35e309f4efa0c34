//! The console: one page, embedded in the binary, and the three requests that feed it.

mod history;
mod live;

use axum::Router;
use axum::http::HeaderValue;
use axum::http::header::{CONTENT_SECURITY_POLICY, CONTENT_TYPE, REFERRER_POLICY};
use axum::middleware::map_response;
use axum::response::Response;
use axum::routing::get;

use crate::node::Node;

const SCRIPT: &str = "text/javascript; charset=utf-8";

const FILES: &[(&str, &str, &str)] = &[
    ("/", "text/html; charset=utf-8", include_str!("page/index.html")),
    ("/console/style.css", "text/css; charset=utf-8", include_str!("page/style.css")),
    ("/console/icon.svg", "image/svg+xml", include_str!("page/icon.svg")),
    ("/console/main.js", SCRIPT, include_str!("page/main.js")),
    ("/console/dom.js", SCRIPT, include_str!("page/dom.js")),
    ("/console/health.js", SCRIPT, include_str!("page/health.js")),
    ("/console/incidents.js", SCRIPT, include_str!("page/incidents.js")),
    ("/console/plan.js", SCRIPT, include_str!("page/plan.js")),
    ("/console/waterfall.js", SCRIPT, include_str!("page/waterfall.js")),
];

/// The page shows text from the air. With trusted types, no script can turn a string into markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'";

/// The console's routes. They belong behind the API's guard.
pub fn routes() -> Router<Node> {
    let data = Router::new()
        .route("/console/live", get(live::get))
        .route("/console/incidents", get(history::incidents))
        .route("/console/evidence", get(history::evidence));
    let with_files = FILES.iter().fold(data, |router, &(path, media_type, text)| {
        router.route(path, get(move || async move { ([(CONTENT_TYPE, media_type)], text) }))
    });
    with_files.route_layer(map_response(confine))
}

async fn confine(mut response: Response) -> Response {
    let headers = response.headers_mut();
    headers.insert(CONTENT_SECURITY_POLICY, HeaderValue::from_static(POLICY));
    // The first URL holds the token.
    headers.insert(REFERRER_POLICY, HeaderValue::from_static("no-referrer"));
    response
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_whole_page_weighs_under_150_kb() {
        assert!(FILES.iter().map(|(_, _, text)| text.len()).sum::<usize>() < 150_000);
    }
}
