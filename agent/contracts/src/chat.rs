//! Where an OpenAI-compatible server takes its questions.

/// The path to post to. People give the server's root, its API's base or the whole path.
pub fn chat_completions_path(given: &str) -> String {
    let given = given.trim_end_matches('/');
    let base = if given.is_empty() { "/v1" } else { given.trim_end_matches("/chat/completions") };
    format!("{base}/chat/completions")
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_root_the_base_and_the_whole_path_all_lead_there() {
        for given in ["/", "/v1", "/v1/", "/v1/chat/completions"] {
            assert_eq!(super::chat_completions_path(given), "/v1/chat/completions");
        }
        assert_eq!(super::chat_completions_path("/chat/completions"), "/chat/completions");
    }
}
