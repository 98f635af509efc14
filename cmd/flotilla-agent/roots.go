package main

// The image has no CA bundle, and some API servers have a certificate from a public authority.
import _ "golang.org/x/crypto/x509roots/fallback"
