PHP_ARG_ENABLE([ratelimiter], [whether to enable ratelimiter],
  [AS_HELP_STRING([--enable-ratelimiter], [Enable the rate limiter])], [yes])

if test "$PHP_RATELIMITER" != no; then
  AC_PATH_PROG([CARGO], [cargo], [], [$PATH:$HOME/.cargo/bin])
  AS_IF([test -z "$CARGO"], [AC_MSG_ERROR([cargo was not found. The extension is built with Rust.])])
  RATELIMITER_PHP_CONFIG=$(command -v "$PHP_CONFIG")
  PHP_SUBST([CARGO])
  PHP_SUBST([RATELIMITER_PHP_CONFIG])

  dnl Cargo builds the whole library, so there is no PHP_NEW_EXTENSION with its list of C files.
  PHP_MODULES="$PHP_MODULES \$(phplibdir)/ratelimiter.so"
  PHP_ADD_MAKEFILE_FRAGMENT([$abs_srcdir/Makefile.frag], [$abs_srcdir], [.])
fi
