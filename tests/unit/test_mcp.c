/* MCP's messages: what passes, what is refused and why, and what a list of tools loses. */
#include "unit.h"

#include "lib/message/json_scan.h"
#include "lib/message/mcp.h"

/* The cases write ' for ". */
#define RPC(rest) "{'jsonrpc':'2.0'," rest "}"
#define CALL(params) RPC("'id':1,'method':'tools/call','params':{" params "}")
#define PING(id) RPC("'id':" id ",'method':'ping'")
#define ARGUMENTS(value) CALL("'name':'t','arguments':" value)
#define STATELESS "'_meta':{'io.modelcontextprotocol/protocolVersion':'2026-07-28'}"
#define LISTED(tools) RPC("'id':1,'result':{'tools':[" tools "],'nextCursor':'2'}")

static struct span quoted(struct arena *arena, const char *text)
{
    char *copy = arena_strdup(arena, text);
    for (char *c = copy; *c; c++) {
        *c = (char)(*c == '\'' ? '"' : *c);
    }
    return span_of(copy);
}

TEST(test_mcp_messages_that_pass)
{
    static const struct {
        const char *text;
        enum mcp_category kind;
        const char *tool;
    } cases[] = {
        {CALL("'name':'search_1.x-Y'"), MCP_TOOL_CALL, "search_1.x-Y"},
        {" { 'method' : 'tools\\/call' ,\r\n'params':{'name':'a\\/b'},'id':'x','jsonrpc':'2.0'}\n",
         MCP_TOOL_CALL, "a/b"},
        {CALL("'name':'t','requestState':'s','inputResponses':{}," STATELESS), MCP_TOOL_CALL, "t"},
        {CALL("'name':'cr\\u00e9er 天气'"), MCP_TOOL_CALL, "créer 天气"},
        {ARGUMENTS("{'name':'other','http_proxy':1,'HTTP_PROXY':2}"), MCP_TOOL_CALL, "t"},
        {ARGUMENTS("{'n':[18446744073709551616,-0.1e+999,true,null]}"), MCP_TOOL_CALL, "t"},
        {ARGUMENTS("{'é':'half a pair: \\ud83d, \\u0000\\n\\'日本語'}"), MCP_TOOL_CALL, "t"},
        {ARGUMENTS("{'a':{'a':1,'b':{'a':2}},'b':[{'a':1},{'a':1}]}"), MCP_TOOL_CALL, "t"},
        {RPC("'id':0,'method':'tools/list','params':null"), MCP_TOOL_LIST, ""},
        {RPC("'id':0,'method':'server/discover','params':{" STATELESS "}"), MCP_PROTOCOL, ""},
        {RPC("'method':'notifications/initialized'"), MCP_PROTOCOL, ""},
        {PING("-9007199254740991"), MCP_PROTOCOL, ""},
        {RPC("'id':7,'result':{'method':'tools/call'}"), MCP_PROTOCOL, ""},
        {RPC("'id':null,'error':{'code':1,'message':''}"), MCP_PROTOCOL, ""},
    };
    AUTO_ARENA struct arena arena = {0};
    each_case(c, cases)
    {
        struct mcp_message message;
        mcp_read(quoted(&arena, c->text), &message);
        check(message.kind == c->kind && str_equal(message.tool, c->tool), c->text);
    }
}

TEST(test_mcp_messages_that_are_refused)
{
    static const struct {
        const char *text;
        const char *cause;
    } cases[] = {
        {"", "malformed"},
        {PING("1") PING("2"), "malformed"},
        {"\xef\xbb\xbf" PING("1"), "malformed"},
        {PING("01"), "malformed"},
        {ARGUMENTS("{'a':1,}"), "malformed"},
        {ARGUMENTS("{'a':NaN}"), "malformed"},
        {ARGUMENTS("{'a':'eight by\xc0\xa2tes and more'}"), "malformed"},
        {ARGUMENTS("{'a':'eight by\ntes and more'}"), "malformed"},
        {ARGUMENTS("{'a':'\\x22'}"), "malformed"},
        {CALL("'name':'a','name':'b'"), "repeats a key"},
        {CALL("'name':'a','n\\u0061me':'b'"), "repeats a key"},
        {ARGUMENTS("{'x':[{'😀':1,'\\ud83d\\ude00':2}]}"), "repeats a key"},
        {ARGUMENTS("{'a':0,'b':0,'c':0,'d':0,'e':0,'f':0,'g':0,'h':0,'i':0,'j':0,'k':0,'l':0,"
                   "'m':0,'n':0,'o':0,'p':0,'q':0,'b':0}"),
         "repeats a key"},
        {CALL("'name':'a','Name':'b'"), "only in its case"},
        {CALL("'name':'a','na_me':'b'"), "only in its case"},
        {CALL("'name\\u0000':'b','name':'a'"), "escaped, or is not ASCII"},
        {RPC("'id':1,'method':'ping','METHOD':'tools/call'"), "only in its case"},
        {RPC("'id':1,'method':'ping','paramſ':{}"), "escaped, or is not ASCII"},
        {RPC("'id':1,'result':{},'\\u006dethod':'tools/call'"), "escaped, or is not ASCII"},
        {RPC("'id':1,'method':'ping','tool':'a'"), "does not define"},
        {"[" PING("1") "]", "batch"},
        {"{'id':1,'method':'ping'}", "not JSON-RPC 2.0"},
        {RPC("'method':'tools/call','params':{'name':'a'}"), "has no id"},
        {RPC("'id':1,'method':'notifications/initialized'"), "has an id"},
        {RPC("'id':1,'method':'ping','result':{}"), "both a request and a response"},
        {RPC("'id':1,'result':{},'params':{'name':'a'}"), "neither a request"},
        {RPC("'id':1,'result':{},'error':{}"), "neither a request"},
        {RPC("'id':1"), "neither a request"},
        {PING("null"), "its id"},
        {PING("1.0"), "its id"},
        {PING("-0"), "its id"},
        {PING("9007199254740992"), "its id"},
        {PING("[1]"), "its id"},
        {RPC("'id':1,'method':'Tools/Call','params':{'name':'a'}"), "protocol's own"},
        {RPC("'id':1,'method':'tools/c\\u0061ll','params':{'name':'a'}"), "protocol's own"},
        {RPC("'id':1,'method':['tools/call']"), "protocol's own"},
        {RPC("'method':'notifications/run'"), "protocol's own"},
        {RPC("'id':1,'method':'tools/call','params':['a']"), "object was expected"},
        {RPC("'id':1,'method':'tools/call'"), "tool's name"},
        {CALL("'name':['a']"), "tool's name"},
        {CALL("'name':''"), "tool's name"},
        {CALL("'name':'Method:resources/read'"), "tool's name"},
        {CALL("'name':'a '"), "tool's name"},
        {CALL("'name':'a\\u0000b'"), "tool's name"},
        {CALL("'name':'\\u0061'"), "tool's name"},
        {CALL("'name':'a\\u00a0'"), "tool's name"},
        {CALL("'name':'ｓend'"), "tool's name"},
        {CALL("'name':'ſend'"), "tool's name"},
    };
    AUTO_ARENA struct arena arena = {0};
    each_case(c, cases)
    {
        struct mcp_message message;
        mcp_read(quoted(&arena, c->text), &message);
        check(message.kind == MCP_REFUSED && strstr(message.problem, c->cause), c->text);
    }
}

TEST(test_json_is_read_to_its_stated_depth)
{
    for (size_t depth = JSON_SCAN_DEPTH_MAX; depth <= JSON_SCAN_DEPTH_MAX + 1; depth++) {
        AUTO_BUF struct buf text = {0};
        for (size_t i = 0; i < 2 * depth; i++) {
            buf_add_text(&text, i < depth ? "[" : i == depth ? "0]" : "]");
        }
        const char *problem = json_scan(buf_span(&text));
        assert_true(depth == JSON_SCAN_DEPTH_MAX ? !problem : problem && strstr(problem, "nested"));
    }
}

TEST(test_mcp_denials_take_the_form_that_the_request_expects)
{
    static const char *const cases[][2] = {
        {CALL("'name':'t'"),
         RPC("'id':1,'result':{'content':[{'type':'text','text':'no\\n'}],'isError':true}")},
        {CALL("'name':'t'," STATELESS),
         RPC("'id':1,'result':{'resultType':'complete','content':[{'type':'text','text':'no\\n'}],"
             "'isError':true}")},
        {CALL("'name':'t','task':{}"), RPC("'id':1,'error':{'code':403,'message':'no\\n'}")},
        {PING("'a\\'b'"), RPC("'id':'a\\'b','error':{'code':403,'message':'no\\n'}")},
        {RPC("'method':'ping','params':{'a':1,'a':2},'id':5"),
         RPC("'id':5,'error':{'code':403,'message':'no\\n'}")},
        {RPC("'id':1,'result':{}"), RPC("'error':{'code':403,'message':'no\\n'}")},
    };
    AUTO_ARENA struct arena arena = {0};
    each_case(c, cases)
    {
        AUTO_BUF struct buf out = {0};
        struct mcp_message message;
        mcp_read(quoted(&arena, (*c)[0]), &message);
        mcp_add_denial(&message.request, "no\n", &out);
        assert_string_equal(buf_string(&out), quoted(&arena, (*c)[1]).data);
    }
}

static bool shows(UNUSED const void *context, const char *tool)
{
    return !str_starts(tool, "no");
}

TEST(test_mcp_lists_lose_denied_tools_and_nothing_else)
{
    static const char *const cases[][2] = {
        {LISTED("{'name':'no'},{'name':'a', 'max':1e999},{'name':'no2'},{'name':'b'}"),
         LISTED("{'name':'a', 'max':1e999},{'name':'b'}")},
        {LISTED("{'name':'n\\u006f'},{'name':' a'},{},3"), LISTED("")},
        {LISTED("{'name':'a','name':'no'}"), LISTED("")},
        {"[" PING("1") "," LISTED("{'name':'no'}") "]", "[" PING("1") "," LISTED("") "]"},
        {LISTED("{'name':'a','title':'no'} , {'name':'\\u0062'}"), ""},
        {RPC("'id':1,'result':{'structuredContent':{'tools':[{'name':'no'}]}}"), ""},
        {RPC("'id':1,'method':'sampling/createMessage','params':{'tools':[{'name':'no'}]}"), ""},
        {"/messages?session=1", ""},
    };
    AUTO_ARENA struct arena arena = {0};
    each_case(c, cases)
    {
        AUTO_BUF struct buf out = {0};
        struct mcp_tool_filter filter = {.shows = shows};
        check(mcp_filter_tools(quoted(&arena, (*c)[0]), filter, &out) == (out.len > 0), (*c)[0]);
        assert_string_equal(buf_string(&out), quoted(&arena, (*c)[1]).data);
    }
}
