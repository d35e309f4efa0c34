//! Who may ask. A web page elsewhere can make a browser send requests here, even to loopback, and can
//! point its own DNS name at this box, so `Origin` and `Host` are checked as well as the token.

use std::net::IpAddr;

use axum::http::header::{AUTHORIZATION, COOKIE, HOST, ORIGIN};
use axum::http::uri::Authority;
use axum::http::{Method, Request, StatusCode};

use super::{Refusal, Settings};

const COOKIE_PREFIX: &str = "rooivalk_token=";

/// How a request that may go on proved it.
#[derive(Debug, PartialEq)]
pub(super) enum Admitted {
    /// In the usual way.
    Plainly,
    /// By the console's URL. This `Set-Cookie` value lets the page's own requests in.
    WithCookie(String),
}

/// Decides on `request`. `own_name` is the box's host name.
pub(super) fn admit<B>(
    request: &Request<B>,
    settings: &Settings,
    own_name: &str,
) -> Result<Admitted, Refusal> {
    let header =
        |name: &str| request.headers().get(name).map(|value| value.to_str().unwrap_or("?"));
    let host = header(HOST.as_str()).unwrap_or_default();
    if !is_our_host(host, settings, own_name) {
        return Err(Refusal::new(
            StatusCode::FORBIDDEN,
            "the Host header does not name this box",
            "use its address, or list the name in `hosts` under [api]",
        ));
    }
    let opens_console = request.method() == Method::GET && request.uri().path() == "/";
    let is_our_origin = |origin: &str| {
        origin.split_once("://").is_some_and(|(_, named)| named.eq_ignore_ascii_case(host))
    };
    let is_foreign = header(ORIGIN.as_str()).is_some_and(|origin| !is_our_origin(origin))
        || (matches!(header("sec-fetch-site"), Some("cross-site" | "same-site")) && !opens_console);
    if is_foreign {
        return Err(Refusal::new(
            StatusCode::FORBIDDEN,
            "a page from another origin may not use this API",
            "open the console at this box's own address",
        ));
    }

    let Some(token) = &settings.token else { return Ok(Admitted::Plainly) };
    let in_url = request
        .uri()
        .query()
        .and_then(|query| query.split('&').find_map(|pair| pair.strip_prefix("token=")))
        .unwrap_or_default();
    if opens_console && token.admits(in_url) {
        let cookie = format!(
            "{COOKIE_PREFIX}{}; Path=/; HttpOnly; SameSite=Strict; Max-Age=2592000",
            token.reveal()
        );
        return Ok(Admitted::WithCookie(cookie));
    }
    let bearer = header(AUTHORIZATION.as_str())
        .and_then(|value| value.split_once(' '))
        .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
    let cookies = header(COOKIE.as_str())
        .unwrap_or_default()
        .split(';')
        .filter_map(|cookie| cookie.trim().strip_prefix(COOKIE_PREFIX));
    let is_camera = request.method() == Method::POST && request.uri().path() == "/v1/camera";
    if cookies.chain(bearer.map(|(_, offered)| offered.trim())).any(|offered| token.admits(offered))
        || (is_camera && settings.camera_token.as_ref().is_some_and(|own| own.admits(in_url)))
    {
        return Ok(Admitted::Plainly);
    }
    let fix = if is_camera {
        "add ?token= and the `camera_token` under [api] to the URL"
    } else {
        "send `Authorization: Bearer` and the `token` under [api], or open /?token=TOKEN in a browser"
    };
    Err(Refusal::new(StatusCode::UNAUTHORIZED, "the token is missing or wrong", fix))
}

fn is_our_host(header: &str, settings: &Settings, own_name: &str) -> bool {
    let Ok(authority) = header.parse::<Authority>() else { return false };
    let name = authority.host().trim_matches(['[', ']']).trim_end_matches('.').to_ascii_lowercase();
    let is_open = !settings.listen.ip().is_loopback();
    name == "localhost"
        || name.parse::<IpAddr>().is_ok_and(|address| is_open || address.is_loopback())
        || (is_open && name.trim_suffix(".local").eq_ignore_ascii_case(own_name))
        || settings.hosts.iter().any(|listed| listed.eq_ignore_ascii_case(&name))
}

#[cfg(test)]
mod tests {
    use super::*;

    const TOKEN: &str = "0123456789abcdef";
    const CAMERA: &str = "fedcba9876543210";

    fn open() -> Settings {
        toml::from_str(&format!(
            "listen = '0.0.0.0:7080'\ntoken = '{TOKEN}'\ncamera_token = '{CAMERA}'"
        ))
        .unwrap()
    }

    fn status(settings: &Settings, line: &str, host: &str, more: &[(&str, &str)]) -> u16 {
        let (method, uri) = line.split_once(' ').unwrap();
        let request = Request::builder().method(method).uri(uri).header(HOST, host);
        let request =
            more.iter().fold(request, |request, (name, value)| request.header(*name, *value));
        admit(&request.body(()).unwrap(), settings, "mast")
            .map_or_else(|refusal| refusal.status.as_u16(), |_| 200)
    }

    #[test]
    fn loopback_answers_only_to_loopback_names() {
        let ask = |host| status(&Settings::default(), "GET /v1/status", host, &[]);
        assert_eq!(["127.0.0.1:7080", "LOCALHOST:9000", "[::1]:7080"].map(ask), [200; 3]);
        assert_eq!(
            ["evil.example", "127.0.0.1.evil.example:7080", "192.0.2.1", "mast", ""].map(ask),
            [403; 5]
        );
    }

    #[test]
    fn another_origin_can_neither_read_nor_post() {
        let post =
            |header| status(&Settings::default(), "POST /v1/events", "localhost:7080", &[header]);
        assert_eq!(post(("origin", "http://localhost:7080")), 200);
        for foreign in ["http://evil.example", "http://localhost:3000", "null"] {
            assert_eq!(post(("origin", foreign)), 403, "{foreign}");
        }
        assert_eq!(
            status(
                &Settings::default(),
                "GET /metrics",
                "localhost",
                &[("sec-fetch-site", "cross-site")]
            ),
            403
        );
    }

    #[test]
    fn the_token_comes_in_a_header_or_the_consoles_cookie() {
        let get = |line: &str, more: &[_]| status(&open(), line, "mast.local:7080", more);
        assert_eq!(get("GET /v1/status", &[]), 401);
        assert_eq!(get("GET /v1/status", &[("authorization", "Bearer 0123456789abcdeX")]), 401);
        assert_eq!(get("GET /v1/status", &[("authorization", "Bearer 0123456789abcdef")]), 200);
        assert_eq!(
            get("GET /v1/status", &[("cookie", "a=b; rooivalk_token=0123456789abcdef")]),
            200
        );
        assert_eq!(get(&format!("GET /?token={TOKEN}"), &[]), 200);
    }

    #[test]
    fn the_cameras_token_is_good_for_its_post_alone() {
        let ask = |line| status(&open(), &format!("{line}?token={CAMERA}"), "192.0.2.1:7080", &[]);
        assert_eq!(ask("POST /v1/camera"), 200);
        assert_eq!(
            ["POST /v1/events", "GET /v1/status", "GET /", "GET /v1/camera"].map(ask),
            [401; 4]
        );
    }
}
