/* The addresses inside a sandbox's network namespace, in host byte order. */
#pragma once

/* 198.18.0.0/15 is set aside for benchmarks (RFC 2544), so no real host has one of these. */
#define SUBNET_BASE 0xc6120000U
#define SUBNET_BITS 15

/* Allowed names get addresses from 198.18.0.0/16, and TCP to those is captured. */
#define SUBNET_NAMES_BITS 16

/* The sandbox's own address, where the DNS stub listens too. */
#define SUBNET_SELF 0xc613fffeU
#define SUBNET_SELF_TEXT "198.19.255.254"

/* Unassigned and below 1024, where nobody's development server goes. */
#define SUBNET_CAPTURE_PORT 917
/* A client that dials that port itself finds a proxy there, for HTTP and for SOCKS5. */
#define SUBNET_DOOR_URL "http://127.0.0.1:917"
