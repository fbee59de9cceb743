#include <fcntl.h>
#include <locale.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/log.h"
#include "server/commands.h"
#include "server/config/option_table.h"

static const struct command {
    const char *name;
    bool (*run)(const struct options *options, struct error *err);
    size_t most_words;
} commands[] = {
    { "serve", command_serve, 1 },     { "doctor", command_doctor, 1 },
    { "link", command_link, 1 },       { "keys", command_keys, 3 },
    { "drain", command_drain, 2 },     { "backup", command_backup, 2 },
    { "restore", command_restore, 2 },
};

static void usage(FILE *out)
{
    fputs("warmcell runs Python cells in sandboxes, over HTTP.\n\n"
          "  warmcell serve [flags]         start the server\n"
          "  warmcell doctor [flags]        start one sandbox, and report on each of its layers\n"
          "  warmcell link                  print a link that signs a browser in to the notebook\n"
          "  warmcell keys create TENANT    print a new key\n"
          "  warmcell keys list             list the keys' ids and tenants\n"
          "  warmcell keys revoke ID        revoke a key, and the narrow ones that it made\n"
          "  warmcell drain on|off|status   refuse new sessions, and go on serving the others\n"
          "  warmcell backup FILE           write the state folder to a new file, or with - to a "
          "pipe\n"
          "  warmcell restore FILE          fill a new state folder from a backup\n"
          "  warmcell --help | --version    print the flags, or the version\n\n"
          "WARMCELL_TOKEN sets the admin key. Without it, one is kept in the state folder.\n"
          "WARMCELL_METRICS_TOKEN sets a token that opens /metrics, and nothing else.\n",
          out);
}

static const struct command *find_command(const struct options *options, struct error *err)
{
    if (options->word_count == 0) {
        error_set(err, ERROR_INVALID_REQUEST, "a command is needed");
        return NULL;
    }
    for (const struct command *command = commands; command < &commands[LENGTH(commands)];
         command++) {
        if (strcmp(options->words[0], command->name) != 0)
            continue;
        if (options->word_count <= command->most_words)
            return command;
        error_set(err, ERROR_INVALID_REQUEST, "%s does not take \"%s\"", command->name,
                  options->words[command->most_words]);
        return NULL;
    }
    error_set(err, ERROR_INVALID_REQUEST, "there is no command \"%s\"", options->words[0]);
    return NULL;
}

/* Or the first file that we opened would become our log. */
static void fill_standard_descriptors(void)
{
    int fd;
    while ((fd = open("/dev/null", O_RDWR)) >= 0 && fd <= STDERR_FILENO)
        continue;
    close(fd);
}

static bool serves_with_json_log(const struct options *options)
{
    return options->word_count > 0 && strcmp(options->words[0], "serve") == 0 &&
           options->log_format != NULL && strcmp(options->log_format, "json") == 0;
}

static void complain(const struct error *err)
{
    if (log_is_json())
        log_line("%s", err->message);
    else
        fprintf(stderr, "warmcell: %s\n", err->message);
}

int main(int argc, char **argv)
{
    fill_standard_descriptors();
    signal(SIGPIPE, SIG_IGN);
    signal(SIGCHLD, SIG_DFL);
    umask(022);
    setlocale(LC_CTYPE, "C.UTF-8"); /* So that a glob's ? matches a character. */

    struct options options;
    struct error err;
    bool parsed = options_parse(&options, argc - 1, argv + 1, &err);
    if (serves_with_json_log(&options))
        log_use_json();
    if (!parsed) {
        complain(&err);
        return 2;
    }
    if (options.version)
        return puts("warmcell " WARMCELL_VERSION) < 0;
    if (options.help) {
        usage(stdout);
        putchar('\n');
        option_table_describe(stdout);
        return 0;
    }

    const struct command *command = find_command(&options, &err);
    if (command == NULL) {
        complain(&err);
        if (!log_is_json()) {
            fputc('\n', stderr);
            usage(stderr);
        }
        return 2;
    }
    if (command->run(&options, &err))
        return 0;
    complain(&err);
    return 1;
}
