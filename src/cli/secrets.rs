//! Keeping the secrets among the arguments out of usage errors, and out of the list of processes.

use crate::model::url::{is_url, without_secrets};
use bstr::ByteSlice;
use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::FileExt;

const HEADER_OPTION: &[u8] = b"--header";

/// The `arguments` with no value for any header, and no password or query in any URL.
pub fn public(arguments: &[OsString]) -> Vec<OsString> {
    let mut follows_header_option = false;
    let mut public = Vec::new();
    for argument in arguments.iter().map(|argument| argument.as_bytes()) {
        let shown = if follows_header_option { b"-".to_vec() } else { public_argument(argument) };
        public.push(if shown.len() < argument.len() { shown } else { argument.to_vec() });
        follows_header_option = argument == HEADER_OPTION;
    }
    public.into_iter().map(OsString::from_vec).collect()
}

fn public_argument(argument: &[u8]) -> Vec<u8> {
    if is_url(argument) {
        return without_secrets(argument).into_owned();
    }
    // A value follows an equals sign, in an option of ours or in the list of options of a mount helper.
    for place in argument.find_iter(b"=") {
        let (name, value) = argument.split_at(place + 1);
        if name.ends_with(b"header=") || is_url(value) {
            return [name, b"-"].concat();
        }
    }
    argument.to_vec()
}

/// Parses `arguments`, or else exits with a usage error that quotes no secret.
pub fn parse<P: clap::Parser>(arguments: &[OsString]) -> P {
    P::try_parse_from(arguments).unwrap_or_else(|error| {
        let public_error = P::try_parse_from(public(arguments)).err();
        public_error.unwrap_or_else(|| clap::Error::new(error.kind())).exit()
    })
}

/// Overwrites the secrets in this process's command line, which every user can read. `arguments` are a copy.
pub fn hide_from_process_list(arguments: &[OsString]) {
    let public = public(arguments);
    if public == arguments {
        return;
    }
    let mut line = Vec::new();
    for (shown, given) in public.iter().zip(arguments) {
        // Each keeps its place, since the C library has pointers to them.
        let end = line.len() + given.len() + 1;
        line.extend(shown.as_bytes());
        line.resize(end, 0);
    }
    if let Err(error) = overwrite_command_line(&line) {
        ::log::debug!("the command line cannot be overwritten: {error}");
    }
}

fn overwrite_command_line(line: &[u8]) -> io::Result<()> {
    /// Where `proc_pid_stat(5)` has `arg_start`, among the fields after the name. `arg_end` follows it.
    const START_FIELD: usize = 45;
    let stat = std::fs::read("/proc/self/stat")?;
    let after_name = String::from_utf8_lossy(stat.rsplit_str(")").next().unwrap_or_default()).into_owned();
    let mut addresses = after_name.split_whitespace().skip(START_FIELD).map_while(|field| field.parse::<u64>().ok());
    match (addresses.next(), addresses.next()) {
        (Some(start), Some(end)) if end.checked_sub(start) == Some(line.len() as u64) => {
            File::options().write(true).open("/proc/self/mem")?.write_all_at(line, start)
        }
        _ => Err(io::Error::other("it is not where the kernel says")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn headers_and_the_secrets_of_urls_are_left_out_however_they_are_given() {
        let given =
            "ls --header A:secret --header=B:secret --layer=http://u:secret@h/a?secret https://h/b?header=secret a=b";
        let arguments: Vec<OsString> = given.split(' ').map(Into::into).collect();

        assert_eq!(public(&arguments).join(" ".as_ref()), "ls --header - --header=- --layer=- https://h/b a=b");
    }
}
