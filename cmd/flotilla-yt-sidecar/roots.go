package main

// The image has no CA bundle, and a proxy may have a certificate from a public authority.
import _ "golang.org/x/crypto/x509roots/fallback"
