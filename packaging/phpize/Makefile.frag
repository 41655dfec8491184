CARGO_TARGET_DIR ?= $(top_builddir)/target

# Once built it is up to date, so `sudo make install` needs no cargo.
$(phplibdir)/ratelimiter.so: $(srcdir)/Cargo.lock $(shell find $(srcdir)/src -type f)
	PHP=$(PHP_EXECUTABLE) PHP_CONFIG=$(RATELIMITER_PHP_CONFIG) $(CARGO) build --release --locked \
		--manifest-path $(srcdir)/Cargo.toml --target-dir $(CARGO_TARGET_DIR)
	install -D $(CARGO_TARGET_DIR)/release/libratelimiter.so $@
