// An editor, on the protocol's own SDK. It offers files, terminals and a sign-in, allows whatever
// it is asked, gives one prompt, and prints all that it saw as JSON.
//
// usage: node acp_editor.mjs PROMPT SESSION-OR-EMPTY COMMAND...
import { spawn } from "node:child_process";
import { once } from "node:events";
import { createRequire } from "node:module";
import { Readable, Writable } from "node:stream";

const require = createRequire(`${process.env.ACP_SDK}/`);
const acp = await import(require.resolve("@agentclientprotocol/sdk"));
const [prompt, earlier, program, ...words] = process.argv.slice(2);
const { agent, client } = acp.methods;
const seen = { updates: [], asked: [], requests: [], lines: [] };

const child = spawn(program, words, { stdio: ["pipe", "pipe", "inherit"] });
const exited = once(child, "exit");
const [output, copy] = Readable.toWeb(child.stdout).tee();
const printed = new Response(copy).text();
const editor = acp.client({ name: "test" })
    .onNotification(client.session.update, ({ params }) => { seen.updates.push(params.update); })
    .onRequest(client.session.requestPermission, ({ params }) => {
        seen.asked.push(params.toolCall);
        const { optionId } = params.options.find((option) => option.kind === "allow_once");
        return { outcome: { outcome: "selected", optionId } };
    })
    .onRequest(client.fs.readTextFile, ({ params }) => {
        seen.requests.push("read");
        return { content: require("node:fs").readFileSync(params.path, "utf8") };
    })
    .onRequest(client.fs.writeTextFile, ({ params }) => {
        seen.requests.push("write");
        require("node:fs").writeFileSync(params.path, params.content);
        return {};
    });

await editor.connectWith(acp.ndJsonStream(Writable.toWeb(child.stdin), output), async (peer) => {
    seen.initialized = await peer.request(agent.initialize, {
        protocolVersion: acp.PROTOCOL_VERSION,
        clientCapabilities: {
            fs: { readTextFile: true, writeTextFile: true },
            terminal: true,
            auth: { terminal: true },
            _meta: { terminal_output: true, "terminal-auth": true },
        },
    });
    const place = { cwd: process.cwd(), mcpServers: [] };
    seen.opened = earlier
        ? await peer.request(agent.session.load, { ...place, sessionId: earlier })
        : await peer.request(agent.session.new, place);
    seen.session = earlier || seen.opened.sessionId;
    seen.stopped = await peer.request(agent.session.prompt, {
        sessionId: seen.session,
        prompt: [{ type: "text", text: prompt }],
    });
});
child.stdin.end();
[seen.status] = await exited;
seen.lines = (await printed).trimEnd().split("\n");
console.log(JSON.stringify(seen));
