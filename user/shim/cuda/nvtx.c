/* NVTX's entry point, and its calls that open and close ranges. None of this needs a driver. */
#include "shim/ranges.h"
#include "shim/shim.h"

#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExt.h>

#define UNNAMED "[unnamed range]"
#define TEXTS_MOST 8192
#define TEXTS_SIZE (512 << 10)

/*
 * Domains and registered strings. A handle is the address of the text, so these outlive a fork,
 * and they take no lock that a fork could leave held.
 */
static const char *_Atomic texts[TEXTS_MOST];
static char text_bytes[TEXTS_SIZE];
static _Atomic size_t text_bytes_used;

struct utf8 {
	char text[RANGES_NAME_MOST + 5];
};

static const char *narrow(const wchar_t *wide, struct utf8 *result)
{
	char *end = result->text;

	for (; wide && *wide && end < result->text + RANGES_NAME_MOST; wide++) {
		uint32_t point = (uint32_t)*wide <= 0x10ffff ? *wide : '?';
		int more = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);

		*end++ = (more ? 0xff80 >> more : 0) | point >> 6 * more;
		while (more--)
			*end++ = 0x80 | (point >> 6 * more & 0x3f);
	}
	*end = '\0';
	return result->text;
}

static const char *copy_text(const char *text, size_t length)
{
	size_t offset = atomic_fetch_add(&text_bytes_used, length + 1);

	return offset + length < TEXTS_SIZE ? memcpy(text_bytes + offset, text, length) : NULL;
}

/* Equal texts get one handle. Once there is no room, new ones get the handle of no name. */
static void *register_text(const char *text)
{
	size_t length = text ? strnlen(text, RANGES_NAME_MOST) : 0;
	size_t home = length ? mix_text(text, length) : 0;
	const char *copy = NULL;

	for (size_t step = 0; length && step < 64; step++) {
		const char *_Atomic *place = &texts[(home + step) % TEXTS_MOST];
		const char *known = *place;

		if (!known && !copy && !(copy = copy_text(text, length)))
			break;
		if (!known && atomic_compare_exchange_strong(place, &known, copy))
			return (void *)copy;
		if (strncmp(known, text, length) == 0 && !known[length])
			return (void *)known;
	}
	return UNNAMED;
}

/* A handle that another tool made is not read. */
static const char *text_of(const void *handle)
{
	return (uintptr_t)handle - (uintptr_t)text_bytes < TEXTS_SIZE ? handle : NULL;
}

static const char *or_unnamed(const char *text)
{
	return text && *text ? text : UNNAMED;
}

static const char *message_of(const nvtxEventAttributes_t *event, struct utf8 *room)
{
	if (!event ||
	    event->size < offsetof(nvtxEventAttributes_t, message) + sizeof(event->message))
		return UNNAMED;
	switch (event->messageType) {
	case NVTX_MESSAGE_TYPE_ASCII:
		return or_unnamed(event->message.ascii);
	case NVTX_MESSAGE_TYPE_UNICODE:
		return or_unnamed(narrow(event->message.unicode, room));
	case NVTX_MESSAGE_TYPE_REGISTERED:
		return or_unnamed(text_of(event->message.registered));
	default:
		return UNNAMED;
	}
}

static int domain_push(nvtxDomainHandle_t domain, const nvtxEventAttributes_t *event)
{
	struct utf8 room;

	return shim_push_range(domain, text_of(domain), message_of(event, &room));
}

static int push_event(const nvtxEventAttributes_t *event)
{
	return domain_push(NULL, event);
}

static int push(const char *name)
{
	return shim_push_range(NULL, NULL, or_unnamed(name));
}

static int push_wide(const wchar_t *name)
{
	struct utf8 room;

	return push(narrow(name, &room));
}

static int domain_pop(nvtxDomainHandle_t domain)
{
	return shim_pop_range(domain);
}

static int pop(void)
{
	return shim_pop_range(NULL);
}

static nvtxRangeId_t domain_start(nvtxDomainHandle_t domain, const nvtxEventAttributes_t *event)
{
	struct utf8 room;

	return shim_start_range(text_of(domain), message_of(event, &room));
}

static nvtxRangeId_t start_event(const nvtxEventAttributes_t *event)
{
	return domain_start(NULL, event);
}

static nvtxRangeId_t start(const char *name)
{
	return shim_start_range(NULL, or_unnamed(name));
}

static nvtxRangeId_t start_wide(const wchar_t *name)
{
	struct utf8 room;

	return start(narrow(name, &room));
}

static void domain_end(nvtxDomainHandle_t domain, nvtxRangeId_t id)
{
	(void)domain;
	shim_end_range(id);
}

static void *register_wide(const wchar_t *text)
{
	struct utf8 room;

	return register_text(narrow(text, &room));
}

static void *register_string(nvtxDomainHandle_t domain, const char *text)
{
	(void)domain;
	return register_text(text);
}

static void *register_wide_string(nvtxDomainHandle_t domain, const wchar_t *text)
{
	(void)domain;
	return register_wide(text);
}

#define CALL(module, name, function)                                                               \
	{                                                                                          \
		NVTX_CB_MODULE_##module, NVTX_CBID_##module##_##name,                              \
			(NvtxFunctionPointer)(function)                                            \
	}

static const struct {
	NvtxCallbackModule module;
	unsigned id;
	NvtxFunctionPointer function;
} calls[] = {
	CALL(CORE, RangePushEx, push_event),
	CALL(CORE, RangePushA, push),
	CALL(CORE, RangePushW, push_wide),
	CALL(CORE, RangePop, pop),
	CALL(CORE, RangeStartEx, start_event),
	CALL(CORE, RangeStartA, start),
	CALL(CORE, RangeStartW, start_wide),
	CALL(CORE, RangeEnd, shim_end_range),
	CALL(CORE2, DomainRangePushEx, domain_push),
	CALL(CORE2, DomainRangePop, domain_pop),
	CALL(CORE2, DomainRangeStartEx, domain_start),
	CALL(CORE2, DomainRangeEnd, domain_end),
	CALL(CORE2, DomainCreateA, register_text),
	CALL(CORE2, DomainCreateW, register_wide),
	CALL(CORE2, DomainRegisterStringA, register_string),
	CALL(CORE2, DomainRegisterStringW, register_wide_string),
};

/* Each library that was built with NVTX's header calls this for itself, before or after cuInit. */
SHIM_EXPORT int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t get_table)
{
	const NvtxExportTableCallbacks *callbacks = get_table(NVTX_ETID_CALLBACKS);

	if (!callbacks || !shim_load())
		return 0;
	for (size_t i = 0; i < COUNT_OF(calls); i++) {
		NvtxFunctionTable table;
		unsigned size;

		if (callbacks->GetModuleFunctionTable(calls[i].module, &table, &size) &&
		    calls[i].id < size && table[calls[i].id])
			*table[calls[i].id] = calls[i].function;
	}
	return 1;
}
