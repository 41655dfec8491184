# PHP_CONFIG names the PHP to build for, such as php-config8.4. The default is the one on the PATH.
ifdef PHP_CONFIG
override PHP_CONFIG := $(or $(shell command -v $(PHP_CONFIG)),$(error $(PHP_CONFIG) was not found))
export PHP_CONFIG
export PHP := $(shell $(PHP_CONFIG) --php-binary)
endif

# Redis 6.0 comes from Debian, and these from conda-forge.
OTHER_SERVERS := redis-server=6.2 redis-server=8.8 valkey-server=9.1
# tests/php/Support/Imitations.php starts these.
IMITATIONS := restricted slots serverless proxy

.PHONY: build install uninstall package demo format lint test test-rust test-php test-all test-servers test-imitations test-newest-php test-slow bench bench-overload
.NOTPARALLEL:

build: packages-build
	cargo build --release --locked

install: build
	@scripts/install

uninstall:
	@scripts/install --remove

package: packages-package build
	@scripts/package deb
	@scripts/package source

demo: packages-demo build
	@scripts/demo

format: packages-test
	cargo fmt -- src/algorithm/*.rs
	phpcbf -q || [ $$? = 1 ]

lint: packages-test
	@# rustfmt does not find the files that a macro declares.
	cargo fmt --check -- src/algorithm/*.rs
	cargo clippy --locked --all-targets -- -D warnings
	luacheck --quiet --no-color src benches
	scripts/lint-php

test: lint test-rust test-php

test-rust: packages-test
	cargo test --locked --no-default-features

test-php: packages-test build
	scripts/phpunit

test-all: test test-servers test-imitations test-newest-php test-slow

test-slow: packages-test build
	scripts/phpunit --group slow

test-servers: packages-test build
	set -e; programs=$$(scripts/debian-redis bullseye); \
	for server in $(OTHER_SERVERS); do programs="$$programs $$(scripts/conda-program $$server)/$${server%=*}"; done; \
	for REDIS_SERVER in $$programs; do \
		export REDIS_SERVER; \
		$$REDIS_SERVER --version; \
		cargo test --locked --no-default-features; \
		scripts/phpunit tests/php/Extension tests/php/Faults tests/php/Laravel/ServersTest.php; \
	done

test-imitations: packages-test build
	set -e; for imitation in $(IMITATIONS); do \
		IMITATION=$$imitation scripts/phpunit --filter '/with data set .*redis/'; \
	done

test-newest-php: packages-test
	set -e; folder=$$(scripts/conda-program php=8.5); \
	export PHP=$$folder/php PHP_CONFIG=$$folder/php-config CARGO_TARGET_DIR=$(CURDIR)/target/php-8.5 SUITE=forky; \
	cargo build --release --locked; \
	scripts/phpunit

bench: packages-test build
	LIBRARIES=$$(scripts/libraries) scripts/php benches/run.php $(ARGS)

bench-overload: packages-test build
	LIBRARIES=$$(scripts/libraries) scripts/php benches/overload.php $(ARGS)

packages-%:
	@scripts/system-packages $*
