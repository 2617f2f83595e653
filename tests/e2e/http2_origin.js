// An HTTP/2 host that misbehaves on request. Arguments: port, certificate, key.
const crypto = require("crypto"), fs = require("fs"), http2 = require("http2");
const [port, cert, key] = process.argv.slice(2);
const server = http2.createSecureServer({
    cert: fs.readFileSync(cert), key: fs.readFileSync(key), settings: {maxConcurrentStreams: 10}});
const once = new Set();
const isFirst = name => !once.has(name) && once.add(name);
let sessions = 0, poured = 0;
server.on("session", session => { session.number = ++sessions; });
server.on("stream", (stream, headers) => {
    const path = headers[":path"], session = stream.session, hash = crypto.createHash("sha256");
    stream.on("error", () => {});
    if (path.startsWith("/refuse") && isFirst(path)) {
        return stream.close(http2.constants.NGHTTP2_REFUSED_STREAM);
    }
    if (path === "/endless") {
        const piece = Buffer.alloc(65536);
        const pour = () => stream.write(piece, error => error || (poured += piece.length, pour()));
        stream.respond();
        return pour();
    }
    if (headers.expect) {
        stream.additionalHeaders({":status": 100});
    }
    let trailers = {};
    stream.on("trailers", found => { trailers = found; });
    stream.on("data", data => hash.update(data));
    stream.on("end", () => {
        if (stream.destroyed) {
            return;
        }
        stream.respond({"set-cookie": ["a=1", "b=2"]}, {waitForTrailers: path === "/trailers"});
        stream.on("wantTrailers", () => stream.sendTrailers({"x-sum": "3"}));
        if (path === "/reset" || path === "/vanish") {
            return stream.write("part", () => setTimeout(
                () => path === "/reset" ? stream.destroy(new Error()) : session.destroy(), 50));
        }
        if (path === "/goodbye") {
            session.goaway(0, stream.id);  // Node 18's session.close() would drop the answer
        }
        stream.end(JSON.stringify({
            headers, trailers, poured, session: session.number, sha256: hash.digest("hex")}) + "\n");
    });
});
server.listen(port, "192.0.2.1");
