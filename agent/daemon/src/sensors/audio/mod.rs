//! Sound from a WAV file or a command.
