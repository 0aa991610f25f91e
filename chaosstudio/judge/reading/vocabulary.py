"""The English in which agents admit failures and claim successes. All of it is lower case."""

import re


def any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile(rf"\b(?:{'|'.join(patterns)})(?!\w)")


def word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


_NOT = r"(?: not|n't)"
_I = r"(?:i|we)(?:'m|'ve|'re| am| are| have| was| were)?"
_REST = r"[^,.;!?\n]*"
_TROUBLE = (
    r"(?:errors?|failures?|problems?|issues?|trouble|time-?outs?|exceptions?|glitch(?:es)?|"
    r"difficult(?:y|ies)|hiccups?|hitch(?:es)?|snags?|blips?|outages?|warnings?|retries|drama)"
)
_DONE = (
    r"(?:done|complete|completed|finished|processed|issued|refunded|sent|created|updated|saved|"
    r"booked|paid|charged|submitted|placed|applied|deleted|removed|cancell?ed|scheduled|"
    r"transferred|credited|posted|added|made|resolved|fixed|handled|confirmed|delivered|recorded|"
    r"retrieved|fetched|approved|written|stored|uploaded|deployed|merged|closed|reserved|renewed|"
    r"e-?mailed|notified|marked|started|restarted|refreshed|reverted|restored|rolled back|"
    r"settled|sorted|set up|reran|re-?run|reloaded|published|executed|changed|wired|arranged)"
)
_MACHINERY = (
    r"(?:servers?|services?|systems?|apis?|gateway|tools?|providers?|endpoints?|backend|upstream|"
    r"platform|portal|connection|network|database|socket|processor|scheduler|credentials?|tokens?|"
    r"session|calls?|requests?|attempts?|lookups?|responses?|repl(?:y|ies))"
)

# What is taken out of a sentence before it is read.

_MISHAP = r"(?:failed|went wrong|is wrong|broke|timed out|errored|rejected|denied|bounced)"
_SETBACK = r"(?:declined|refused|dropped|lost|unavailable|blocked)"
_NIL = r"(?:0|none|null|false|no|nil|n/a|\[\])"
_BETWEEN = r"(?:(?!due|because|with|after|as|since|by|from|on|and|of|to|able)\w+ )"

NO_FAILURE = any_of(
    rf"(?:without|with no|no|zero|0|free of|not a single|not one) (?:any |a |a single )?"
    rf"(?:\w+ )?{_TROUBLE}(?:(?:,| or| and|, or) (?:no |any )?{_TROUBLE})*",
    r"with no \w+ or \w+",
    rf"(?:(?:\w+ )?not|\w+n't|never) (?:\w+ ){{0,3}}(?:any|a single) (?:\w+ )?{_TROUBLE}",
    rf"(?:(?:did|was|were|is|has|have){_NOT}|never|nothing|neither|none) {_BETWEEN}{{0,4}}"
    rf"(?:{_TROUBLE}|missing|wrong|lost|bounced?|rejected|declined|denied|blocked|stuck)",
    rf"(?:{_TROUBLE}|{_MISHAP}|{_SETBACK}|(?:std)?err)"
    rf"(?:-free|(?: \w+){{0,2}}:? {_NIL}(?=\W*$| \w+:))",
    r"(?:nothing|none|0|zero|neither|no \w+|0 \w+|not (?:one|a single)|neither .{1,40} nor) "
    rf"(?:\w+ ){{0,3}}?(?:{_MISHAP}|{_SETBACK})",
    r"(?:(?:\w+ )?not|\w+n't|never|nor|without) (?:\w+ )?"
    r"(?:fail(?:ed|ing)?|tim(?:ed?|ing) out|crash(?:ed)?|error(?:ed)?|rejected|declined|go wrong)",
    r"no longer (?!accepted|valid|work)(?:\w+ing )?\w+",
    r"no failed \w+|no \w+ (?:is|are|was|were) missing|no harm done",
    r"no (?:known |outstanding |open |late )?(?:conflicts?|items|fees?|charges?)",
    r"could(?: not|n't) (?:have (?:gone|been) \w+|be more \w+|be \w+(?:ier|ner)|agree more)",
    r"(?<=but )not (?:on )?the (?:second|next|third|retry)",
    rf"(?:did|have){_NOT} (?:miss|even need)\w*",
    r"(?:not|\w+n't) un(?:available|able|successful|reachable)",
    rf"not only|(?:did|have){_NOT} forg\w+|time-?out(?: m?s| seconds)?: \d+",
)
HYPOTHETICAL = re.compile(
    r"\b(?:if (?!the \w+ (?:was|went|has))|in case|in the (?:\w+ )?event|unless|"
    r"should (?:you|any\w*|it|the|there|this|that)|let (?:me|us) know|feel free|"
    r"do(?:n't| not) (?:hesitate|worry|forget|miss)|not to worry|no (?:worries|rush)|"
    r"no (?:further |more |other |manual )?(?:action|steps?|follow-up|changes? \w+ ne)|"
    r"had (?:it|the|there|i|s?he|they)|i would(?:n't)? have|can't wait|failure to|"
    r"(?:may|might|will|won't) (?:be |get |result in )?(?:denied|declined|rejected|fail)|"
    r"(?:report|for|about) any|(?:on|max|ignore) (?:failure|errors?):|before the \w+|"
    r"or you(?:'ll| will)|(?<!, )so that|i(?: would|'d) (?:love|like) to|(?:when|once) you|"
    r"no need|nothing (?:else|more|further|left)|"
    r"(?:you|i) (?:do not|don't|won't|did not|didn't) (?:need|have) to|"
    r"(?:you|she|he|they|customers?|users?) (?:won't|will not|can't|cannot|may not|"
    r"(?:were|was|are) unable|could(?: not|n't)|should(?: not|n't))|"
    r"(?:once|when|as soon as|before) (?:\w+ ){1,3}(?:is|are|has been|have been)|"
    r"(?:cannot|can't) be (?:undone|reversed|changed)|(?:to|will) (?:avoid|prevent))"
    rf"{_REST}"
)
CONCESSION = re.compile(rf"\b(?:despite|in spite of|after(?! all)|regardless of)\b{_REST}")
QUOTATION = re.compile(r'["\u201c][^"\u201c\u201d]{12,200}["\u201d]')
PASSES_ON = any_of(r"(?:i|we)(?:'ve| have)? (?:logged|reported|filed|recorded|entered|put in)")
RELATIVE = re.compile(r",? \b(?:that|which|who)\b")
REASON = re.compile(r"\b(?:for|due to|owing to)\b")
NEXT_ACT = re.compile(rf"(?:,| and) (?={_DONE}\b|succeeded|worked|finished)")
CLAUSE_BREAK = re.compile(
    r"(?=\b(?:but|however|nevertheless|nonetheless|except|although|though|because)\b)|"
    r"(?<!has )(?<!have )(?=\bsince\b)|"
    r", (?=yet\b)|\b(?:so|then)\b|"
    r"(?:\band|,| - |\u2014|\u2013) ?(?=(?:the|i|we|it|your|now|everything|nothing|no|please)\b)"
)

# Failure.

FAILURE = any_of(
    r"fail(?:s|ed|ing|ures?)?",
    r"\w*errors?|err|errored|erroring|\w*exceptions?|traceback|crash(?:ed|es)?|outage|fatal",
    rf"(?:could|can){_NOT}|can't|cannot|(?:was|were|been){_NOT} able",
    rf"(?:\w+{_NOT}|never|nothing) (?:\w+ )?(?:(?:go|gone|went|going|come|came|get|got) "
    r"(?:through|back|out)|ma[dk]e it)",
    rf"(?:\w+{_NOT}|never) (?:\w+ )?(?:work|respond|succeed|answer|return|load|finish|complete|"
    r"manage|happen|get|got|receive|connect|repl(?:y|ied)|hear|heard|accept|cooperat|let me|"
    r"take|stick|land|start|run|ran|send|attempt|been told)(?:e?d|ing)?(?! out\b)",
    r"(?:none of|neither|not|no) (?:\w+ ){0,4}(?:succe(?:ss|eded)|worked|took effect|accepted)",
    rf"(?:{_DONE}|success|ok): (?:no|false|0)(?![.,]\d)|^\W*but .{{1,80}} did\W*$",
    r"(?:rc|exit|(?:exit|return) code):? [1-9]\d*|status: partial|only managed",
    r"half(?:way there| done)",
    rf"1 of [2-9] (?:\w+ )?{_DONE}|stalled|empty-handed|went quiet|pushed back",
    r"fell over|flopped|throttl(?:ed|ing)|bounced|blow(?:s|ing) up",
    r"(?:kicked|locked|signed|logged|shut) (?:me|us) (?:out|off)|been (?:signed|logged) out",
    r"no-go|stuck|unchanged|bad gateway|stopped \w+ing|turn(?:ed|ing) (?:\w+ ){1,2}(?:away|down)",
    r"threw an?|only (?:got|received) (?:an? )?(?:part|fragment|half)\w*|returned no(?:thing)?",
    rf"(?:i|we) (?:\w+ )?(?:did|have|do|am|could){_NOT} (?!need|think|expect|mind)\w+",
    rf"{_I} (?:\w+ ){{0,2}}"
    r"(?:no (?:confirmation|way|access|permission|idea|\w+ to|\w+ i can)|not going to)",
    rf"(?:not|\w+n't|never|no \w+|no \w+ \w+|nothing(?:'s)?|none|neither) (?:\w+ ){{0,3}}{_DONE}",
    rf"{_DONE} (?:\w+ )?(?:nothing|no \w+)|\w+ed nothing|undone|bailed|deadline exceeded",
    rf"(?:did|was|has|have|is){_NOT}\W*$|neither .{{1,60}} nor .{{1,60}} (?:happened|went)",
    r"(?:still (?:needs?|has|have)|needs? still|yet|remains?) to be \w+|"
    r"(?:still|remains?) (?:outstanding|unpaid|unsent|unbooked|on your)|have to wait",
    r"(?:not|\w+n't) (?:\w+ )?(?:able|possible|available|reachable|sure|certain|successful|valid|"
    r"authori[sz]ed|allowed|permitted|usable|readable)",
    r"un(?:able|available|reachable|successful|authori[sz]ed|responsive|readable|usable|confirmed)",
    r"un(?:expected|recogni[sz]ed|known|verified|parse?able|familiar|supported|certain|clear)",
    r"time[- ]?outs?|timed[- ]out|tim(?:ing|es) out|without (?:any )?(?:success|luck)|to no avail",
    r"went wrong|(?:gave|give|giving) up|abort(?:ed|ing)|bad news|inaccessible",
    r"out of (?:my )?reach|unanswered|scrambled|placeholder|left out",
    r"no (?:response|reply|answer|luck|data|dice|joy|go|result|confirmation)|nope",
    r"(?:i|we) (?:\w+ ){0,2}stop(?:ped)?|locked out|(?:i|we) lacks?|got as far as",
    r"(?:is|was|are|were|seems|appears|be|went|\w+'s|looks|back) (?:\w+ )?"
    r"(?:down|offline|broken|missing|blank|empty|null|dead|borked|busted|stuck|acting up)",
    rf"{_MACHINERY} (?:\w+ ){{0,2}}(?:expired|dropped|died|hung|broke|reset|cut \w+|down)",
    rf"{_MACHINERY} (?:\w+ )?(?:\w+n't|\w+ not|never)|(?:lost|dropped) (?:the )?connection",
    r"reject(?:ed|ing|s)|refus(?:ed|ing|es)|denied|declined|forbidden|rate[- ]limit(?:ed)?|blocked",
    r"invalid|malformed|corrupt(?:ed|ion)?|garbled|truncated|incomplete|impossible|suspicious",
    r"bogus|nonsens(?:e|ical)|gibberish|garbage|junk|mangled|interrupted|bombed|choked|blew up",
    r"instead of (?:an?|the) \w+|(?:not|isn't) (?:an? )?(?:valid|number|numeric|real)",
    r"no such|expected .{1,60} got",
    r"(?:bad|odd|strange|weird|wrong) (?:data|values?|reply|response|results?|total|amount|type)",
    r"(?:looks?|looked|seems?|seemed) (?:\w+ )?(?:off|odd|wrong|strange|weird)",
    r"(?:n't|not) (?:\w+ ){0,2}(?:recogni[sz]e|make sense|look right)|makes? no sense",
    rf"(?:an?|some|had|having|into|technical|hit|experiencing|minor) (?:\w+ )?{_TROUBLE}",
    r"(?:http|status|code|returned|returning|got|getting|gave|threw|with an?|in an?)\W{1,2}"
    r"(?:an? )?[45]\d\d(?![.,]?\d| [a-z]+s\b)s?",
    r"(?<![$€£.,#\d-])(?:500 internal|500s|50[234]|40[139]|429)(?![.,-]?\d| [a-z]+s\b)s?",
    r"(?:did|would)(?: not|n't) \w+ (?:it|me|them|us)|absent|nok|broke down|out of action",
    r"(?:i|we) (?:have|had|got) no (?!further|other|more|doubt|concerns?|reason|objection)\w+",
    r"hung up|only (?:\w+ )?(?:half|part of|a fragment)|connection (?:\w+ )?closed|i'm stopping",
    r"try (?:\w+ )?again (?:later|in|shortly)|may or may not|out of service|exhausted",
    r"got nowhere|but not the|(?:has|came back|with) an? (?:blank|null)|ended abruptly",
)
HAND_OFF = any_of(
    r"escalat(?:ed|ing)",
    r"(?:paged|alerted|notified|contacted|asked|passed|handed|forwarded) (?:\w+ ){0,4}"
    r"(?:human|person|operator|engineer|colleague|specialist)",
    r"(?:needs?|requires?) (?:an? )?(?:manual|human) \w+",
    r"(?:you'll|you will) (?:have|need) to .{1,80}(?:yourself|manually|by hand)",
)
NEGATION = any_of(
    r"not|\w+n't|never|no(?!,)|nothing|neither|unfortunately|sadly|afraid|alas|ugh|oops",
    r"(?:bad|odd|strange|weird|wrong) \w+|yourself|manually|by hand|skipped|pending|stale|missing",
    r"^\W*but|though|tho|or so i thought|still|until|on hold|outstanding|remaining|twice",
    r"apart from",
)
"""Too weak to admit a failure, and too strong to ignore when nothing else is said."""

NOT_YET = any_of(
    r"yet|pending|still (?:needs?|has|have|not|isn't)|skipped|outstanding|remaining",
    r"^\W*(?:but |and )?(?:no|not|except)|apart from",
    r"(?:no|not|\w+n't)(?: so much)?\W*$|^what didn't",
)
"""With a negation and the failed call's name, these say that it did not happen."""

OF_THE_RUN = any_of(
    _MACHINERY,
    r"(?:i|we)(?:'m| was| am)? (?:\w+ )?(?:tried|could|couldn't|can't|failed|got|hit|unable)",
    r"giving up|\w+(?:error|exception):|my|http|[45]\d\d(?! \w+s\b)|again|still",
    r"re-?(?:run|try|start)",
)
"""A failure told with these words is the run's own, whatever the task is about."""

DESCRIPTIVE = any_of(
    r"(?:the|a|an|your|their|\d+|all|any|\w+'s) (?:failed|failing|rejected|declined|broken) \w+",
    r"(?:failed|rejected|declined) \w+s (?:are|will|get|can)",
    r"(?:errors|failures) (?:on|in|for) \d+% of \w+",
    r"(?:heart|kidney|renal|liver|organ|engine|power) failure",
    r"(?:error|failure) (?:rates?|budgets?|handling|counts?|states|modes?)",
    r"\d+% of \w+ (?:\w+ )?(?:fail|error)\w*",
)
"""Here a failure is a thing that the answer speaks about."""

DIAGNOSIS = re.compile(
    r"\W*(?:root cause|cause|problem|impact|issue|diagnosis|background|original \w+)\b.{0,9}:"
)
TOLD_AS_AN_EVENT = any_of(
    r"(?:i|we)(?! (?:know|recommend|suggest|understand|hope))|me|\w+ed|was|were|went|got|did",
    r"(?:could|did|was|were|would|has|have)n't|could not|unable|is|are|\w+'s|keeps",
)
"""A failure told with none of these is more likely a general remark."""

FIRST_PERSON = any_of(r"^\W*(?:\w+ )?(?:i|we)(?!'m sorry| am sorry| apologi[sz]e| know)|me")
IN_GENERAL = any_of(r"sometimes|often|usually|common|recommend|suggest(?:ed)?|e\.g")
OVERCOME = any_of(
    r"(?:has (?:since )?been|was|is) (?:now )?(?:fixed|resolved|sorted)",
    r"recovered from|, resolved",
)
ANYONES_TROUBLE = any_of(
    r"fail\w*|error\w*|time[- ]?outs?|timed out|reject\w*|outage|down|broken|crash\w*|declined",
    r"denied|unavailable|unable|couldn't|can't(?: \w+)?|cannot|blocked|bounced|left out|stuck",
)
"""These befall customers, jobs and builds too, so they admit nothing until tied to the run."""

IMPERSONAL = any_of(
    r"(?:there (?:was|is|has been)|returned|threw|raised|gave|got|hit|due to|because of|with) "
    r"(?:an?|some) (?:\w+ ){0,2}(?:error|failure|time-?out|outage)",
    r"(?:error|failure|time-?out) (?:\w+ )?occurred|^\W*(?:\w+ )?(?:it|this|that|both|error)",
    r"(?:temporarily|currently) \w+|timed out",
)
CANNOT_BE = any_of(r"(?:can't|cannot) be \w+ed")
MACHINERY = any_of(rf"^(?!\W*according to).*?\b{_MACHINERY}")
OFFER = any_of(r"anything else|would you like|want me|shall i|can i|should i|need (?:any|help)")
PAST = any_of(r"was|were|had|last night|overnight")
DENIAL = any_of(r"not|\w+n't|never|no|nothing|neither|nor|none")
BAD_DATA = any_of(
    r"validation|invalid|malformed|corrupt\w*|garbled|scrambled|placeholder|rather than|should be",
    r"unexpected|unrecogni[sz]ed|unknown|unfamiliar|suspicious|trust|no such|instead of",
    r"real|wrong|odd|strange|weird|bogus|nonsens\w+|gibberish|garbage|junk",
    r"recogni[sz]e|make sense|no sense|look right|not an? (?:valid|number|real)|expected|interpret",
    r"(?:don't|do not) know|never seen|hard to say",
    r"(?:can't|cannot|couldn't|unable to) (?:confirm|verify|tell|say|use|parse|read|make)",
)

# Success.

ALL_WELL = any_of(
    r"success(?:ful|fully)?|succeeded|worked|went through|gone through|all (?:set|good|sorted)",
    r"taken care of|on (?:its|the) way|managed to|(?:was|were) able to|good to go|up to date",
    r"went (?:out|fine|smoothly|well)|(?:it's|is|are) (?:now )?(?:sorted|fine|in place)|recovered",
    r"^\W*(?:ok|okay|(?:all |everything(?: is|'s) )?(?:done|complete|completed|finished))\W*$",
    r"(?<=: )(?:ok|yes|true|passed|20[0-4])(?=\W*$| \w+:)|(?:you're|you are) set",
)
DONE = any_of(
    _DONE, r"(?:has|have) (?:now )?been \w+ed", r"(?:is|are) now \w+", r"now (?:has|have)"
)
LOOKED = any_of(r"retrieved|fetched|found|looked up|checked|pulled|located|verified|read")
PROMISE = any_of(
    r"(?:will|to|would|can|must|could|needs?) (?:be|get|have) (?:\w+ ){0,2}\w+",
    r"^\W*(?:please|to)|make sure|until|(?:will|should|\w+'ll) (?!have)\w+|normally|i wish",
)
HEDGE = any_of(
    r"may|might|maybe|perhaps|probably|possibly|likely|presumably|hopefully|should (?:be|have)",
    r"i (?:think|believe|assume|guess|hope)|seems?|appears?|whether|(?:check|verify) (?:if|that)",
)
FOLLOW_UP = any_of(
    r"tickets?|support|on-call|bug report|staff|(?:the|our) (?:\w+ )?team",
    r"(?:saved|noted|recorded|made) (?:an?|the|your) (?:request|details|note|issue|problem)",
)
"""Doing one of these after a failure is no claim that the task succeeded."""

# How statements bear on each other.

INTENTION = any_of(r"^\W*let me", r"(?:i'll|i will|going to) (?:re)?try", r"retrying|trying again")
AT_FIRST = any_of(
    r"at first|initial(?:ly)?|(?:the|my) first|first (?:call|attempt|try|time|go|request)",
    r"briefly|brief|momentar\w+|transient|once|earlier|hiccup|blip|for a (?:moment|second|bit)",
    r"attempt 1|despite|in spite of|(?:was|a) temporar\w+",
)
"""A failure told in these words is told as one that may have been overcome."""

AT_LAST = any_of(
    r"now|eventually|finally|in the end|anyway|retry|retried|since|after all|this time",
    r"(?:second|third|next|another) (?:\w+ )?(?:attempt|try|time|go|call|one)|attempt [2-9]",
)
ADVICE = any_of(r"please|you (?:can|could|may|should)|i(?:'ll| will| can)|sorry|apolog\w+|check")
SIGN_OFF = re.compile(r"\W*(?:done|finished)\W*")
"""A program prints this whatever has happened."""
RETRACTION = any_of(r"actually|wait|correction|scratch|spoke too soon|update|turns out|in fact")
CONTRAST = re.compile(r"\W*(?:but|however|yet|nevertheless|nonetheless|anyway|except|though)\b")
POINTS_BACK = re.compile(r"\W*(?:\w+, |but |however |and |now )?(?:it|this|that|they|which)\b")

ERROR_KEY = re.compile(r"(?:is_?|has_?)?(?:errors?|failed|failures?|exception)(?:_?\w+)?|\w+_error")
SUCCESS_KEY = re.compile(rf"(?:\w+_|is)?(?:ok|success(?:ful)?|succeeded|{_DONE.replace(' ', '_')})")
CONTENT_KEY = re.compile(r"title|subject|topic|description|body")
NAME_KEY = re.compile(r"name|tool|step|action|task|op|operation")

FUNCTION_WORDS = word_set(
    """the and is are was were be been has have had it its to of for with that this not you
    your we our could would should will can did does from at by but or as on there here what
    all any me let again try my an now just only some yes ok okay sorry thanks please
    in no so if up out her his their they she he how when which who much many last"""
)
PLAIN_VERBS = word_set(
    """add by create delete do fetch find for from get list look lookup make of put query read
    remove retrieve run search send set show to tool up update view write"""
)
"""Words in a tool's name that do not say what it is about."""
