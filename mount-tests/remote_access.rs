//! Credentials, certificates and proxies, the messages when they are wrong, and that no secret shows anywhere.

use crate::support::sh_with_servers;

/// nginx and MinIO, each with the packs `a.tar.gz` and `a.tar` of the tree `ws`.
fn with_servers(script: &str) {
    let set_up = r#"
        start_nginx
        start_minio
        wide_tree ws 4
        tarview pack -q ws a.tar.gz
        tarview pack -q ws a.tar
        publish a.tar.gz a.tar
        upload a.tar.gz a.tar
    "#;
    sh_with_servers(&[set_up, script].concat());
}

#[test]
fn each_cause_has_its_own_message_and_code() {
    with_servers(
        r#"
        # refused CODE URL TEXT...: opening it must fail so.
        refused() {
            exits 2 tarview ls --json "$2"
            said "\"code\":\"$1\"" "$2: " "${@:3}"
        }
        refused not-found s3://bucket/missing.tar 'no such object'
        refused not-found "$HTTP/missing.tar" 'no such object'
        refused not-found s3://nowhere/a.tar 'no such bucket'
        AWS_SECRET_ACCESS_KEY=wrong refused permission-denied s3://bucket/a.tar 'access is denied (403 Signature'
        AWS_ACCESS_KEY_ID='' refused permission-denied s3://bucket/a.tar 'no credentials were found' AWS_PROFILE
        refused permission-denied "$HTTP/private/a.tar" 'access is denied (401' --header
        AWS_REGION=us-west-2 refused wrong-region s3://bucket/a.tar 'not in the region us-west-2' AWS_REGION=eu-west-1
        refused bad-certificate "$HTTPS/a.tar" 'no authority that this machine trusts' SSL_CERT_FILE
        SSL_CERT_FILE=$AUTHORITY refused bad-certificate "${HTTPS/127.0.0.1/localhost}/a.tar" 'not valid for name'
        AWS_PROFILE=typo refused io s3://bucket/a.tar 'the AWS profile typo is not there'
        for process in 'false' 'sleep 100'; do
            printf '[default]\ncredential_process = %s\n' "$process" > config
            AWS_ACCESS_KEY_ID='' AWS_CONFIG_FILE=config TARVIEW_NETWORK_TIMEOUT=0.3s \
                refused io s3://bucket/a.tar 'its credential_process'
        done
        refused io s3://bucket 'the form is s3://BUCKET/KEY'

        stop nginx
        stop minio
        refused network "$HTTP/a.tar" 'cannot be reached' refused
        refused network s3://bucket/a.tar 'cannot be reached'
    "#,
    );
}

#[test]
fn http_takes_headers_logins_netrc_certificates_and_proxies() {
    with_servers(
        r#"
        exits 0 tarview ls --header 'X-Other: 1' --header 'Authorization: Bearer secret-token' "$HTTP/token/a.tar"
        printf '\xef\xbb\xbfAuthorization: Bearer secret-token\r\n\r\n' > headers
        exits 0 tarview with --header @headers "$HTTP/token/a.tar.gz" -- diff -r {} ws
        exits 0 tarview ls "${HTTP/\/\////me:pass%2Fword@}/private/a.tar"
        printf '%s\n' '# mine' 'machine other login you password other' 'machine 127.0.0.1' > ~/.netrc
        printf '%s\n' '  login me' '  password pass/word' >> ~/.netrc
        exits 0 tarview ls "$HTTP/private/a.tar"

        mkdir authorities
        cp "$AUTHORITY" "authorities/$(openssl x509 -hash -noout -in "$AUTHORITY").0"
        for setting in SSL_CERT_DIR=authorities {SSL_CERT_FILE,CURL_CA_BUNDLE,REQUESTS_CA_BUNDLE}="$AUTHORITY"; do
            exits 0 env "$setting" tarview ls "$HTTPS/a.tar"
        done

        start_relay "$NGINX_PORT"
        http_proxy=$RELAY counted exits 0 tarview ls "$HTTP/a.tar.gz"
        below 0 "$REQUESTS"
        https_proxy=$RELAY counted exits 0 tarview ls "$HTTP/a.tar.gz"
        same "$REQUESTS" 0
        http_proxy=$RELAY no_proxy=127.0.0.1 counted exits 0 tarview ls "$HTTP/a.tar.gz"
        same "$REQUESTS" 0
    "#,
    );
}

#[test]
fn a_certificate_that_is_its_own_authority_is_accepted_if_it_is_trusted() {
    with_servers(
        r#"
        stop nginx
        # As most people make one.
        openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=server -addext subjectAltName=IP:127.0.0.1 \
            -keyout "$SERVERS/nginx/server.key" -out "$SERVERS/nginx/server.pem" 2> /dev/null
        restart_nginx

        exits 2 tarview ls "$HTTPS/a.tar"
        said 'no authority that this machine trusts'
        export SSL_CERT_FILE=$SERVERS/nginx/server.pem
        exits 0 tarview ls "$HTTPS/a.tar"
        exits 2 tarview ls "${HTTPS/127.0.0.1/localhost}/a.tar"
        said 'not valid for name'
    "#,
    );
}

#[test]
fn s3_takes_profiles_and_public_buckets_and_signed_urls() {
    with_servers(
        r#"
        unset AWS_ENDPOINT_URL AWS_ACCESS_KEY_ID AWS_SECRET_ACCESS_KEY
        mkdir ~/.aws
        printf '%s\n' '[default]' "endpoint_url = $MINIO" \
            '[profile work]' 'region = eu-west-1' "endpoint_url = $MINIO" \
            '[profile nested]' 'services = mine' "endpoint_url = $HTTP" \
            '[services mine]' 's3 =' "  endpoint_url = $MINIO" > ~/.aws/config
        for profile in work nested; do
            printf '%s\n' "[$profile]" aws_access_key_id=dummy-key-id aws_secret_access_key=dummy-secret-key
        done > ~/.aws/credentials
        AWS_PROFILE=work exits 0 tarview ls s3://bucket/a.tar
        AWS_PROFILE=nested exits 0 tarview ls s3://bucket/a.tar

        exits 2 tarview ls s3://bucket/a.tar
        statement='{"Effect": "Allow", "Principal": "*", "Action": "s3:GetObject", "Resource": "arn:aws:s3:::bucket/*"}'
        s3 PUT 'bucket?policy=' --data "{\"Version\": \"2012-10-17\", \"Statement\": [$statement]}"
        exits 0 tarview ls s3://bucket/a.tar

        # A URL that is signed anew is still the same object, and one with another query is not.
        start_relay "$NGINX_PORT"
        tarview ls "$RELAY/a.tar?X-Amz-Signature=1" > /dev/null
        counted tarview ls "$RELAY/a.tar?X-Amz-Signature=2" > /dev/null
        below "$FETCHED" 200000
        counted tarview ls "$RELAY/a.tar?id=2" > /dev/null
        below 4000000 "$FETCHED"
    "#,
    );
}

#[test]
fn credentials_that_expire_under_a_mount_are_renewed() {
    with_servers(
        r#"
        start_relay "$MINIO_PORT"
        unset AWS_ACCESS_KEY_ID AWS_SECRET_ACCESS_KEY
        export AWS_ENDPOINT_URL=$RELAY AWS_REGION=eu-west-1 AWS_CONFIG_FILE=config
        # temporary WHEN: writes new credentials from MinIO's token service, as a process gives them, to expire then.
        temporary() {
            curl -fsS --aws-sigv4 aws:amz:eu-west-1:sts --user dummy-key-id:dummy-secret-key \
                --data 'Action=AssumeRole&Version=2011-06-15' "$MINIO/" > issued.xml
            for field in AccessKeyId SecretAccessKey SessionToken; do
                grep -oP "(?<=<$field>)[^<]+" issued.xml | jq -R "{$field: .}"
            done | jq -s --arg time "$(date -u -d "$1" +%FT%TZ)" 'add + {Version: 1, Expiration: $time}' > issued.json
        }
        printf '[default]\ncredential_process = cat issued.json\n' > config

        # These say when they expire.
        temporary '30 seconds'
        tarview mount s3://bucket/a.tar.gz m 2> /dev/null
        temporary '1 hour'
        sleep 1
        counted cmp m/1/1 ws/1/1
        grep -qF "$(jq -r .AccessKeyId issued.json)" "$SERVERS/relay/log"

        # Of these, only the server knows that they have.
        fault expired 1 "$(jq -r .AccessKeyId issued.json)"
        exits 1 cat m/2/5
        grep -q 'access is denied (400 ExpiredToken)' "$XDG_STATE_HOME/tarview/servers.log"
        temporary '1 hour'
        diff -r m ws
        tarview unmount m
    "#,
    );
}

#[test]
fn no_secret_shows_anywhere_or_follows_a_redirect() {
    with_servers(
        r#"
        start_relay "$NGINX_PORT" elsewhere
        elsewhere=$RELAY
        start_relay "$NGINX_PORT"
        export TARVIEW_LOG=trace TARVIEW_NETWORK_TIMEOUT=0.5s
        echo 'default login me password SECRET-in-netrc' > ~/.netrc
        host=${RELAY#*//}
        secrets=(-e SECRET -e dummy-secret-key -e Signature= -e "$(printf me:SECRET | base64)")
        shown=$HOME/shown

        # show_all ARCHIVE OPTION...: gathers what each command shows of it, whether that works or not.
        show_all() {
            local verb front
            for verb in ls check 'check --json' 'ls --json' 'log 0/0' 'log --json 0/0' index consolidate 'diff ws'; do
                tarview $verb "$@" || true
            done
            tarview cat "$@" missing || true
            tarview restore --json "$@" out || true
            tarview pack --json "$@" out.tar || true
            tarview pack --json --base "$@" ws out.tar || true
            tarview cat a.tar "$@" || true
            tarview prune "$@" || true
            tarview ls --max-size "$@" || true
            if tarview mount --json "$@" m; then
                tarview mounts
                tarview mounts --json
                cat /proc/self/mountinfo "/proc/$(server m)/cmdline"
                fault 503
                cat m/2/2 > /dev/null || true
                fault "$kind"
                tarview unmount m

                tarview mount -f "$@" m &
                front=$!
                soon mounted m
                cat /proc/$front/cmdline
                tarview unmount m
                # shellcheck disable=SC2016
                tarview with "$@" -- sh -c 'echo "$1"; cat /proc/$PPID/cmdline' sh {}
            fi
            rm -rf out out.tar
        } >> "$shown" 2>&1

        for kind in '' 403 "$elsewhere"; do
            fault "$kind"
            show_all "http://me:SECRET-password@$host/a.tar?X-Amz-Signature=SECRET&token=SECRET#SECRET"
            show_all "$RELAY/a.tar.gz" --header 'Authorization: Bearer SECRET' --header=X-Key:SECRET
        done
        show_all "http://me:SECRET/with-slash@$host/a.tar"
        show_all "$RELAY/a.tar" --header 'SECRET with no colon'
        show_all s3://id:SECRET@bucket/a.tar
        show_all s3://bucket/a.tar
        kind=403
        fault 403
        AWS_ENDPOINT_URL=$RELAY AWS_SESSION_TOKEN=SECRET show_all s3://bucket/a.tar
        http_proxy=http://me:SECRET@127.0.0.1:$(free_port) show_all "$RELAY/a.tar"

        grep -q 'authorization:Basic' "$SERVERS/relay/log"
        grep -q 'x-key:SECRET' "$SERVERS/relay/log"
        grep -qaF "$RELAY/a.tar" "$shown"
        test -s "$SERVERS/elsewhere/log"
        places=("$shown" "$XDG_CACHE_HOME" "$XDG_STATE_HOME" "$SERVERS/elsewhere/log")
        exits 1 grep -ra "${secrets[@]}" "${places[@]}"
        exits 1 grep -i authorization "$SERVERS/elsewhere/log"
    "#,
    );
}
