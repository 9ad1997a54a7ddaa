//! Things going wrong under a live mount. `scripts/stress` does the same for longer, with `kill -9`.

use crate::support::Scratch;
use crate::support::archive::{Tar, text};

#[test]
fn an_archive_changed_under_a_mount_gives_right_bytes_or_an_error_and_the_server_lives() {
    let scratch = Scratch::new();
    for (name, seed) in [("one", 1), ("two", 2)] {
        scratch.write(name, Tar::default().file("early", "x").file("f", text(seed, 1 << 20)).end());
    }
    scratch.write("expected", text(1, 1 << 20));
    scratch.sh(r#"
        mount_afresh() {
            cp original s
            touch -d @1 s
            tarview mount s m
            cat m/early
        }

        for codec in cat gzip 'zstd -q' 'xz -0' bzip2 'lz4 -q'; do
            $codec < one > original
            $codec < two > other

            for change in 'truncate -s 2000 s' 'dd if=other of=s conv=notrunc status=none'; do
                mount_afresh
                $change

                fails cat m/f
                said 'Input/output error'
                test ! -s $OUT
                same "$(ls m | xargs)" 'early f'
                tarview unmount m
            done

            for change in 'mv s renamed' 'rm s' 'install other s'; do
                mount_afresh
                $change

                cmp expected m/f
                tarview unmount m
            done
        done

        grep -q 'cannot read f.*changed after it was opened' $XDG_STATE_HOME/tarview/servers.log
    "#);
}

fn many_files() -> Scratch {
    let (scratch, mut tar) = (Scratch::new(), Tar::default());
    let bytes = text(1, 20_000);
    (0..2000).for_each(|number| _ = tar.file(format!("d{}/{number:04}", number / 500), &bytes[number..]));
    scratch.write("s.tar", tar.end());
    scratch
}

#[test]
fn a_reader_going_through_a_directory_is_fetched_ahead_for_and_one_cat_is_not() {
    many_files().sh(r#"
        files_in_page_cache() {
            fincore -bno RES $1/* | awk '$1 > 0' | wc -l
        }
        is_fetched_ahead() {
            test "$(files_in_page_cache m/d1)" -gt 8
        }
        tarview mount --owner me s.tar m
        pid=$(server m)

        cat m/d0/0100 > /dev/null
        sleep 0.3
        same "$(files_in_page_cache m/d0)" 1

        cat m/d1/050[0-2] > /dev/null
        soon is_fetched_ahead

        mkdir x
        tar xf s.tar -C x
        diff -r x m
        soon fails pgrep -P $pid
    "#);
}

#[test]
fn a_tool_that_stats_file_after_file_has_directories_listed_for_it_and_a_few_stats_do_not() {
    many_files().sh(r#"
        is_listed() {
            test "$(requests READDIRPLUS)" -gt 0
        }
        TARVIEW_LOG=debug tarview mount --owner me s.tar m
        pid=$(server m)

        stat m/d0/000{0..9} > /dev/null
        fails stat m/d0/missing{1..50}
        sleep 0.3
        same "$(requests READDIRPLUS)" 0

        stat m/d0/00{10..49} > /dev/null
        soon is_listed
        soon fails pgrep -P $pid

        before=$(requests LOOKUP)
        stat m/d0/0{100..499} > /dev/null
        same "$(requests LOOKUP)" $before
        tarview unmount m
    "#);
}

#[test]
fn unmounting_straight_after_a_read_always_succeeds() {
    many_files().sh(r#"
        for count in 3 4 5 8 20 50 100 200 400 500; do
            for unmount in 'tarview unmount' 'fusermount3 -u'; do
                tarview mount s.tar m
                pid=$(server m)
                files=$(seq -f m/d0/%04g 0 $((count - 1)))

                cat $files > /dev/null
                $unmount m

                soon gone $pid
            done
        done
    "#);
}
